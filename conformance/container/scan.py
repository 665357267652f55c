"""One pass over a file's bytes, for everything that needs them."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO

from .errors import FormatError
from .opening import open_regular
from .reader import GgufFile
from .remote import Location
from .runs import TEXT, ZEROS, RunFinder
from .tensor_scan import TensorScan

__all__ = ["FileScan", "TensorScan", "file_sha256", "scan"]

_CHUNK_BYTES = 4 << 20
# How far reading may run ahead of hashing.
_CHUNKS_AHEAD = 2

# So many bytes of a tensor, or with None of what is no tensor.
_Cut = tuple[TensorScan | None, int]
# Those bytes, after their offset in the file.
_Piece = tuple[TensorScan | None, int, memoryview]


@dataclass(frozen=True)
class FileScan:
    # Tensors that overlap others, are cut short or have no size are left out.
    tensors: dict[str, TensorScan]
    sha256: str | None


def scan(file: GgufFile, *, hashing: bool) -> FileScan:
    """Survey every tensor's bytes and, if `hashing`, hash each tensor and the whole file.

    Raises `OSError` if this is no longer the file whose header was read.
    """
    scans = list(_readable(file))
    zeros, texts = RunFinder(ZEROS, file.header_end), RunFinder(TEXT, file.header_end)
    end = file.size if hashing else max((each.span.stop for each in scans), default=file.header_end)
    with open_regular(file.path) as stream:
        header = hashlib.sha256()
        for _, count in _cut(None, file.header_end):
            header.update(_read(stream, count, file.path))
        if header.hexdigest() != file.header_sha256:
            raise file.changed()
        with _Hashes(header) as hashes:
            for chunk, pieces in _chunks(stream, _cuts(scans, file.header_end, end), file):
                if hashing:
                    hashes.submit(chunk, pieces)
                zeros.update(chunk)
                texts.update(chunk)
                for each, start, data in pieces:
                    if each:
                        each.update(data, start)
    file.confirm_unchanged()
    for run in zeros.runs.found():
        for each in _reached(scans, run):
            each.zeros.append(run)
    for run in texts.runs.found():
        for each in _reached(scans, run):
            each.texts.append(run)
    for each in scans:
        each.sha256 = hashes.of_tensor(each) if hashing else None
    return FileScan({each.tensor.name: each for each in scans}, hashes.whole.hexdigest() if hashing else None)


def file_sha256(location: Location) -> str:
    digest = hashlib.sha256()
    with open_regular(location) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


class _Hashes:
    """The file's hash and the tensors' each take a thread, since either costs more than all the rest of the pass."""

    def __init__(self, header: "hashlib._Hash") -> None:
        self.whole = header
        self._tensors: dict[range, hashlib._Hash] = {}
        self._file_thread, self._tensor_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._pending: deque[tuple[bytes, Future[None], Future[None]]] = deque()

    def __enter__(self) -> "_Hashes":
        return self

    def __exit__(self, *_: object) -> None:
        with self._file_thread, self._tensor_thread:
            self._wait(0)

    def submit(self, chunk: bytes, pieces: list[_Piece]) -> None:
        of_file = self._file_thread.submit(self.whole.update, chunk)
        of_tensors = self._tensor_thread.submit(self._update_tensors, pieces)
        # Chunks are let go one at a time: freed together, their pages go back to the system and are faulted in anew.
        self._pending.append((chunk, of_file, of_tensors))
        self._wait(_CHUNKS_AHEAD)

    def of_tensor(self, each: TensorScan) -> str:
        return self._tensors.get(each.span, hashlib.sha256()).hexdigest()

    def _wait(self, allowed: int) -> None:
        while len(self._pending) > allowed:
            _, of_file, of_tensors = self._pending.popleft()
            of_file.result()
            of_tensors.result()

    def _update_tensors(self, pieces: list[_Piece]) -> None:
        for each, _, data in pieces:
            if each:
                self._tensors.setdefault(each.span, hashlib.sha256()).update(each.tensor.little_endian(data))


def _readable(file: GgufFile) -> Iterator[TensorScan]:
    position = file.header_end
    for tensor in sorted(file.tensors, key=lambda each: each.start):
        if tensor.byte_count is not None and position <= tensor.start <= file.size - tensor.byte_count:
            yield TensorScan(tensor)
            position = tensor.start + tensor.byte_count


def _reached(scans: Sequence[TensorScan], run: range) -> Iterator[TensorScan]:
    first = bisect_right(scans, run.start, key=lambda each: each.span.stop)
    stop = bisect_left(scans, run.stop, key=lambda each: each.span.start)
    return (each for each in scans[first:stop] if each.span)


def _cut(each: TensorScan | None, count: int) -> Iterator[_Cut]:
    """A tensor is cut between rows if they fit a chunk, and otherwise between blocks."""
    unit = 1 if each is None else each.row_bytes if each.row_bytes <= _CHUNK_BYTES else each.block_bytes
    step = _CHUNK_BYTES - _CHUNK_BYTES % unit
    return ((each, min(step, count - start)) for start in range(0, count, step))


def _cuts(scans: Iterable[TensorScan], position: int, end: int) -> Iterator[_Cut]:
    """Whose each piece from `position` to `end` is, and its length."""
    for each in scans:
        yield from _cut(None, each.span.start - position)
        yield from _cut(each, len(each.span))
        position = each.span.stop
    yield from _cut(None, end - position)


def _chunks(stream: BinaryIO, cuts: Iterable[_Cut], file: GgufFile) -> Iterator[tuple[bytes, list[_Piece]]]:
    """Small pieces are read, searched and hashed together."""
    position = file.header_end
    for batch in _batches(cuts):
        chunk = _read(stream, sum(count for _, count in batch), file.path)
        rest, pieces = memoryview(chunk), []
        for each, count in batch:
            pieces.append((each, position, rest[:count]))
            rest, position = rest[count:], position + count
        yield chunk, pieces


def _batches(cuts: Iterable[_Cut]) -> Iterator[list[_Cut]]:
    batch: list[_Cut] = []
    size = 0
    for each, count in cuts:
        if size + count > _CHUNK_BYTES:
            yield batch
            batch, size = [], 0
        batch.append((each, count))
        size += count
    if batch:
        yield batch


def _read(stream: BinaryIO, count: int, location: Location) -> bytes:
    if len(chunk := stream.read(count)) < count:
        raise FormatError("truncated", "the file shrank while it was being read", location.name)
    return chunk
