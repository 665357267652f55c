"""Turn tensors into other types piece by piece, on several cores, in bounded memory."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...container import Tensor, TensorType, Value, save
from ...container.floats import FLOAT_FIELDS, Numbers
from ...errors import ConformanceError
from ...processes.ordered import ordered_map
from ...processes.pools import Processes, Threads
from .dequantize import dequantize
from .encode import ENCODERS

# Whole blocks of every type.
_PIECE_WEIGHTS = 1 << 19
# Starting a process costs about as much as searching this many.
_WEIGHTS_WORTH_A_PROCESS = 1 << 22


def pieces(tensor: Tensor) -> Iterator[bytes]:
    """A tensor's data, cut at the same weights whatever its type."""
    size, held = tensor.type.byte_count((_PIECE_WEIGHTS,)), b""
    for chunk in tensor.chunks():
        held += chunk
        whole = len(held) - len(held) % size
        yield from (held[start : start + size] for start in range(0, whole, size))
        held = held[whole:]
    if held:
        yield held


def _piece_count(tensor: Tensor) -> int:
    return -(-math.prod(tensor.shape) // _PIECE_WEIGHTS)


@cache
def _f16_by_bf16() -> NDArray[np.uint16]:
    every_value = dequantize(np.arange(1 << 16, dtype="<u2").tobytes(), "BF16")
    return np.frombuffer(ENCODERS["F16"](every_value), np.uint16)


def transcode(name: str, data: bytes, source: TensorType, target: TensorType) -> bytes:
    """Whole blocks of the tensor `name` in another type. Numbers that are not finite, before or after, are errors."""
    if source.name in FLOAT_FIELDS and Numbers(data, source).not_finite():
        raise ConformanceError(f"{name} holds NaN or infinity; the input is damaged")
    if source == target:
        return data
    if (source.name, target.name) == ("BF16", "F16"):
        encoded = _f16_by_bf16().take(np.frombuffer(data, "<u2")).tobytes()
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
) -> None:
    """Like `save`, with each tensor in the type that it is paired with."""
    piece_total = sum(_piece_count(tensor) for tensor, _ in work)
    with closing(transcoded(work, workers)) as stream:
        numbered = enumerate(stream, 1)

        def take(wanted: int) -> Iterator[bytes]:
            for done, piece in islice(numbered, wanted):
                yield piece
                if progress:
                    progress(done, piece_total)

        encoded = [replace(tensor, type=target, chunks=partial(take, _piece_count(tensor))) for tensor, target in work]
        save(path, metadata, encoded)


def transcoded(work: Sequence[tuple[Tensor, TensorType]], workers: int) -> Generator[bytes, None, None]:
    """The pieces of each tensor in its new type, in order. Close it to stop the workers."""
    jobs = ((tensor.name, piece, tensor.type, target) for tensor, target in work for piece in pieces(tensor))
    searched = sum(math.prod(tensor.shape) for tensor, target in work if _needs_search(tensor.type, target))
    processes = min(workers, searched // _WEIGHTS_WORTH_A_PROCESS)
    return ordered_map(
        _transcode_job, jobs, Processes(processes) if processes > 1 else Threads(workers), ahead=4 * workers
    )


def _transcode_job(job: tuple[str, bytes, TensorType, TensorType]) -> bytes:
    return transcode(*job)


def _needs_search(source: TensorType, target: TensorType) -> bool:
    """A search is many short numpy calls, which threads would queue for. Other work is not worth a process."""
    return source != target and (target.name.endswith("_K") or target.name.startswith("IQ"))
