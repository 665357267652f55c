"""A file that is on no disk: parts of other files and bytes in memory, read as one."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from .errors import FormatError

if TYPE_CHECKING:
    from .remote import Location

_CHUNK_BYTES = 1 << 20

_Chunks = Generator[bytes, None, None]


@dataclass(frozen=True, slots=True)
class Part:
    length: int
    # Its bytes from an offset to its end.
    read: Callable[[int], _Chunks]


def stretch(file: Location, start: int, length: int) -> Part:
    def read(offset: int) -> _Chunks:
        with file.open("rb") as stream:
            stream.seek(start + offset)
            for position in range(offset, length, _CHUNK_BYTES):
                yield stream.read(min(_CHUNK_BYTES, length - position))

    return Part(length, read)


def computed(length: int, chunks: Callable[[], Iterable[bytes]]) -> Part:
    """Bytes that can only be made from their start."""

    def read(offset: int) -> _Chunks:
        for chunk in chunks():
            if offset < len(chunk):
                yield bytes(chunk[offset:])
            offset = max(offset - len(chunk), 0)

    return Part(length, read)


def literal(data: bytes) -> Part:
    return computed(len(data), lambda: (data,))


@dataclass(frozen=True, eq=False)
class SplicedFile:
    """The part of `Path` that readers use."""

    name: str
    parts: Sequence[Part]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def starts(self) -> list[int]:
        """Of each part, and then the file's size."""
        return [0, *accumulate(part.length for part in self.parts)]

    def with_name(self, name: str) -> SplicedFile:
        return replace(self, name=name)

    def exists(self) -> bool:
        return True

    def open(self, mode: str) -> Any:
        return _Stream(self)


class _Stream(io.IOBase):
    def __init__(self, file: SplicedFile) -> None:
        self._file, self._position = file, 0
        # What is left of the last chunk, and the chunks that follow it in the same part.
        self._held = memoryview(b"")
        self._chunks: _Chunks | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.starts[-1])[whence]
        if position != self._position:
            self._let_go()
            self._position = position
        return position

    def read(self, count: int = -1) -> bytes:
        size = self._file.starts[-1]
        stop, pieces = size if count < 0 else min(self._position + count, size), []
        while self._position < stop:
            held = self._held or self._next_chunk()
            piece = held[: stop - self._position]
            pieces.append(piece)
            self._held, self._position = held[len(piece) :], self._position + len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        self._let_go()
        super().close()

    def _next_chunk(self) -> memoryview:
        starts = self._file.starts
        index = bisect_right(starts, self._position) - 1
        if self._chunks is None or self._position == starts[index]:
            self._let_go()
            self._chunks = self._file.parts[index].read(self._position - starts[index])
        if not (chunk := next(self._chunks, b"")):
            raise FormatError("truncated", "a file that it is made from has shrunk", self._file.name)
        return memoryview(chunk)

    def _let_go(self) -> None:
        if self._chunks is not None:
            self._chunks.close()
        self._held, self._chunks = memoryview(b""), None
