"""Turn tensors into other types piece by piece, on several cores, in bounded memory."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from ...container import Tensor, TensorType, Value, save
from ...container.floats import FLOAT_FIELDS, Numbers
from ...errors import ConformanceError
from ...processes.ordered import ordered_map
from ...processes.pools import Processes, Threads
from .dequantize import dequantize
from .encode import CALIBRATED_ENCODERS, ENCODERS
from .encoders.arithmetic import Floats

# Whole blocks of every type.
_PIECE_WEIGHTS = 1 << 20
# Starting a process costs about as much as searching this many.
_WEIGHTS_WORTH_A_PROCESS = 1 << 22
# A piece that is searched takes twenty times as long as one that is rounded. Meanwhile the other workers need work.
_PIECES_AHEAD_PER_WORKER = 12
_UNCALIBRATED: Mapping[str, Floats] = MappingProxyType({})


@dataclass(frozen=True)
class Columns:
    """The part of an importance matrix that some rows need."""

    # A row for each expert that they touch.
    activations: Floats
    # For each of the rows, which of those it takes.
    experts: NDArray[np.intp]

    @classmethod
    def of(cls, tensor: Tensor, activations: Floats, first_row: int, piece: bytes) -> "Columns":
        count = len(piece) // tensor.type.byte_count(tensor.shape[:1])
        experts = np.arange(first_row, first_row + count) // tensor.shape[1]
        return cls(activations[experts[0] : experts[-1] + 1], experts - experts[0])

    def for_each_weight(self) -> Floats:
        return self.activations[self.experts]


def pieces(tensor: Tensor, weights: int = _PIECE_WEIGHTS) -> Iterator[bytes]:
    """A tensor's data, cut at the same weights whatever its type."""
    size, held = tensor.type.byte_count((weights,)), b""
    for chunk in tensor.chunks():
        held += chunk
        whole = len(held) - len(held) % size
        yield from (held[start : start + size] for start in range(0, whole, size))
        held = held[whole:]
    if held:
        yield held


def piece_weights(tensor: Tensor, is_calibrated: bool) -> int:
    """An importance matrix needs whole rows."""
    return max(_PIECE_WEIGHTS // tensor.shape[0], 1) * tensor.shape[0] if is_calibrated else _PIECE_WEIGHTS


def pieces_with_columns(tensor: Tensor, activations: Floats | None) -> Iterator[tuple[bytes, Columns | None]]:
    """`activations` has a row for each expert."""
    weights = piece_weights(tensor, activations is not None)
    for number, piece in enumerate(pieces(tensor, weights)):
        if activations is None:
            yield piece, None
        else:
            yield piece, Columns.of(tensor, activations, number * weights // tensor.shape[0], piece)


@cache
def _f16_by_bf16() -> NDArray[np.uint16]:
    every_value = dequantize(np.arange(1 << 16, dtype="<u2").tobytes(), "BF16")
    return np.frombuffer(ENCODERS["F16"](every_value), np.uint16)


def transcode(name: str, data: bytes, source: TensorType, target: TensorType, columns: Columns | None = None) -> bytes:
    """Whole blocks of the tensor `name` in another type. Numbers that are not finite, before or after, are errors."""
    if source.name in FLOAT_FIELDS and Numbers(data, source).not_finite():
        raise ConformanceError(f"{name} holds NaN or infinity; the input is damaged")
    if source == target:
        return data
    if (source.name, target.name) == ("BF16", "F16"):
        encoded = _f16_by_bf16().take(np.frombuffer(data, "<u2")).tobytes()
    elif columns:
        activations = columns.for_each_weight()
        encoded = CALIBRATED_ENCODERS[target.name](
            dequantize(data, source.name).reshape(activations.shape), activations
        )
    else:
        encoded = ENCODERS[target.name](dequantize(data, source.name))
    if Numbers(encoded, target).not_finite():
        largest = np.abs(dequantize(data, source.name)).max()
        what = f"the F16 scales of {target.name}" if target.is_quantized else target.name
        raise ConformanceError(f"{name} holds a value of magnitude {largest:.6g}, past the range of {what}; use BF16")
    return encoded


def save_transcoded(
    path: Path,
    metadata: Mapping[str, Value],
    work: Sequence[tuple[Tensor, TensorType]],
    workers: int,
    progress: Callable[[int, int], None] | None,
    activations: Mapping[str, Floats] = _UNCALIBRATED,
) -> None:
    """Like `save`, with each tensor in the type that it is paired with, and under its `activations` if it has any."""

    def piece_count(tensor: Tensor) -> int:
        return -(-math.prod(tensor.shape) // piece_weights(tensor, tensor.name in activations))

    piece_total = sum(piece_count(tensor) for tensor, _ in work)
    with closing(transcoded(work, workers, activations)) as stream:
        numbered = enumerate(stream, 1)

        def take(wanted: int) -> Iterator[bytes]:
            for done, piece in islice(numbered, wanted):
                yield piece
                if progress:
                    progress(done, piece_total)

        encoded = [replace(tensor, type=target, chunks=partial(take, piece_count(tensor))) for tensor, target in work]
        save(path, metadata, encoded)


def transcoded(
    work: Sequence[tuple[Tensor, TensorType]], workers: int, activations: Mapping[str, Floats] = _UNCALIBRATED
) -> Generator[bytes, None, None]:
    """The pieces of each tensor in its new type, in order. Close it to stop the workers."""
    jobs = (
        (tensor.name, piece, tensor.type, target, columns)
        for tensor, target in work
        for piece, columns in pieces_with_columns(tensor, activations.get(tensor.name))
    )
    searched = sum(
        math.prod(tensor.shape)
        for tensor, target in work
        if tensor.name in activations or _needs_search(tensor.type, target)
    )
    processes = min(workers, searched // _WEIGHTS_WORTH_A_PROCESS)
    if processes > 1:
        pool = Processes(processes, joins_in=True)
        return ordered_map(_transcode_job, jobs, pool, ahead=_PIECES_AHEAD_PER_WORKER * processes)
    return ordered_map(_transcode_job, jobs, Threads(workers), ahead=2 * workers)


def _transcode_job(job: tuple[str, bytes, TensorType, TensorType, Columns | None]) -> bytes:
    return transcode(*job)


def _needs_search(source: TensorType, target: TensorType) -> bool:
    """A search is many short numpy calls, which threads would queue for. Other work is not worth a process."""
    return source != target and (target.name.endswith("_K") or target.name.startswith("IQ"))
