"""Turn tensors into other types piece by piece, on several cores, in bounded memory."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...container import Tensor, TensorType, Value, save
from ...container.floats import FLOAT_FIELDS, survey
from ...errors import ConformanceError
from ..pool import ProcessPool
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
    if source.name in FLOAT_FIELDS and survey(data, source, "little")[0]:
        raise ConformanceError(f"{name} holds NaN or infinity; the input is damaged")
    if source == target:
        return data
    if (source.name, target.name) == ("BF16", "F16"):
        encoded = _f16_by_bf16().take(np.frombuffer(data, "<u2")).tobytes()
    else:
        encoded = ENCODERS[target.name](dequantize(data, source.name))
    if survey(encoded, target, "little")[0]:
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
    if workers == 1:
        yield from (transcode(*job) for job in jobs)
        return
    searched = sum(math.prod(tensor.shape) for tensor, target in work if _needs_search(tensor.type, target))
    # This process is one of the workers.
    helpers = min(workers, searched // _WEIGHTS_WORTH_A_PROCESS) - 1
    processes, numbers, own = ProcessPool(max(helpers, 1)), count(), threading.local()

    def enlist() -> None:
        """Every thread but the first feeds a process, and takes no piece until that is ready."""
        own.feeds = helpers > 0 and next(numbers) > 0
        if own.feeds:
            # If it cannot start, its first piece says so.
            with suppress(Exception):
                processes.submit(_import_the_encoders).result()

    def encode(*job: Any) -> bytes:
        return processes.submit(transcode, *job).result() if own.feeds else transcode(*job)

    threads = ThreadPoolExecutor(helpers + 1 if helpers > 0 else workers, initializer=enlist)
    # A pool's `map` would read the whole model before it gave the first piece.
    pending: deque[Future[bytes]] = deque()
    try:
        for job in jobs:
            pending.append(threads.submit(encode, *job))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        processes.shutdown()
        threads.shutdown(cancel_futures=True)


def _import_the_encoders() -> None:
    """A process imports this module in order to call this."""


def _needs_search(source: TensorType, target: TensorType) -> bool:
    """A search is many short numpy calls, which threads would queue for. Other work is not worth a process."""
    return source != target and (target.name.endswith("_K") or target.name.startswith("IQ"))
