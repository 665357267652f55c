"""Read one GGUF file's header. Tensor data stays on disk.

The reader refuses only what it cannot parse. Everything else, such as a repeated key or overlapping
tensors, is kept as found for the rules to judge.
"""

import errno
import hashlib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from .cursor import Cursor
from .errors import FormatError
from .layout import MAGIC, STRUCT_PREFIXES, ByteOrder, align, alignment_of
from .opening import open_regular
from .remote import Location
from .signatures import identify
from .tensor_types import TENSOR_TYPES_BY_ID, TensorType
from .values import Value

MAX_KEYS = 1 << 20
MAX_TENSORS = 1 << 20
MAX_DIMENSIONS = 64

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """Where a tensor is. `shape` is in ggml's order, row length first; `start` counts from the file's start."""

    name: str
    shape: tuple[int, ...]
    type_id: int
    start: int
    path: Location
    byte_order: ByteOrder

    @property
    def type(self) -> TensorType | None:
        return TENSOR_TYPES_BY_ID.get(self.type_id)

    @property
    def type_name(self) -> str:
        return self.type.name if self.type else f"type {self.type_id}"

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    @property
    def has_whole_blocks(self) -> bool:
        return self.byte_count is not None

    @property
    def byte_count(self) -> int | None:
        """None if the type is unknown or the rows are not whole blocks."""
        stored_as, row_length = self.type, self.shape[0] if self.shape else 1
        return None if stored_as is None or row_length % stored_as.block_size else stored_as.byte_count(self.shape)

    def chunks(self) -> Iterator[bytes]:
        """The data as stored, in pieces of whole blocks."""
        with self.path.open("rb") as stream:
            yield from self._chunks(stream, stream.seek(0, io.SEEK_END))

    def _chunks(self, stream: BinaryIO, size: int) -> Iterator[bytes]:
        remaining = self.byte_count
        if remaining is None or self.type is None:
            raise FormatError("malformed", "its type and shape give it no size", self.name)
        chunk_bytes = _CHUNK_BYTES - _CHUNK_BYTES % self.type.block_bytes
        stream.seek(min(self.start, size))
        while remaining:
            wanted = min(remaining, chunk_bytes)
            chunk = stream.read(wanted)
            if len(chunk) < wanted:
                raise FormatError("truncated", f"{self.path.name} ends inside this tensor", self.name)
            remaining -= wanted
            yield chunk

    def sha256(self) -> str:
        """The hash of the data in little-endian form, for the types that have both forms."""
        return self._sha256(self.chunks())

    def _sha256(self, chunks: Iterator[bytes]) -> str:
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(self.little_endian(chunk))
        return digest.hexdigest()

    def little_endian(self, chunk: bytes | memoryview) -> bytes | bytearray | memoryview:
        if self.byte_order == "little" or self.type is None or not self.type.wide_fields:
            return chunk
        stored, swapped, step = bytes(chunk), bytearray(chunk), self.type.block_bytes
        for offset, width in self.type.wide_fields:
            for byte in range(width):
                swapped[offset + byte :: step] = stored[offset + width - 1 - byte :: step]
        return swapped


@dataclass(frozen=True)
class GgufFile:
    """A header as stored: `entries` and `tensors` keep their order and any repeats."""

    path: Location
    size: int
    version: int
    byte_order: ByteOrder
    entries: tuple[tuple[str, Value], ...]
    tensors: tuple[TensorInfo, ...]
    data_start: int
    # Where parsing stopped, and the hash of the bytes that were parsed.
    header_end: int
    header_sha256: str
    # Keys with a bool stored as neither 0 nor 1.
    odd_bools: tuple[str, ...] = ()
    # What the file system said of a local file before its header was read.
    stamp: tuple[int, ...] = field(default=(), compare=False)

    @cached_property
    def metadata(self) -> dict[str, Value]:
        return dict(self.entries)

    @property
    def alignment(self) -> int:
        return alignment_of(self.metadata)

    @property
    def data_end(self) -> int:
        """Where the last tensor ends, before its padding."""
        return max((tensor.start + (tensor.byte_count or 0) for tensor in self.tensors), default=self.data_start)

    def tensor_chunks(self) -> Iterator[tuple[TensorInfo, Iterator[bytes]]]:
        """Each tensor with its `chunks`, from a file that is opened only once. Take them before the next tensor."""
        with self.path.open("rb") as stream:
            for tensor in self.tensors:
                yield tensor, tensor._chunks(stream, self.size)

    def tensor_hashes(self) -> dict[str, str]:
        """Each tensor's `sha256`."""
        return {tensor.name: tensor._sha256(chunks) for tensor, chunks in self.tensor_chunks()}

    def peek(self, start: int, count: int) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(start)
            return bytes(stream.read(count))

    def changed(self) -> OSError:
        message = "the file changed while it was being read; try again once nothing is writing to it"
        return OSError(errno.ESTALE, message, str(self.path))

    def confirm_unchanged(self) -> None:
        """Raises if a local file was replaced or written to since its header was read. A remote one watches itself."""
        if _stamp(self.path) != self.stamp:
            raise self.changed()


def _stamp(path: Location) -> tuple[int, ...]:
    if not isinstance(path, Path):
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_file(path: Location) -> GgufFile:
    """Parse a header, or raise `FormatError` with the cause."""
    stamp = _stamp(path)
    with open_regular(path) as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        cursor = Cursor(stream, size)
        head = cursor.peek(min(size, 512))
        if not head.startswith(MAGIC):
            raise FormatError("not-gguf", identify(head, path.name), "magic", "GGUF", head[:4].decode("latin-1"))
        cursor.take(len(MAGIC))
        version, byte_order = _version(cursor)
        tensor_count = cursor.count("tensors", MAX_TENSORS, least_bytes_each=24, memory_each=400)
        key_count = cursor.count("keys", MAX_KEYS, least_bytes_each=13, memory_each=250)
        entries = tuple(_entry(cursor, index) for index in range(key_count))
        rows = [_tensor_row(cursor, index) for index in range(tensor_count)]
    data_start = align(cursor.position, alignment_of(dict(entries)))
    tensors = tuple(
        TensorInfo(name, shape, type_id, data_start + offset, path, byte_order) for name, shape, type_id, offset in rows
    )
    header = cursor.position, cursor.sha256()
    return GgufFile(
        path, size, version, byte_order, entries, tensors, data_start, *header, tuple(cursor.odd_bools), stamp
    )


def _version(cursor: Cursor) -> tuple[int, ByteOrder]:
    stored = cursor.take(4)
    # No flag gives the byte order: a small version number has its zeros at the high end.
    byte_order: ByteOrder = "big" if stored[:2] == b"\0\0" and any(stored) else "little"
    version = int.from_bytes(stored, byte_order)
    if version not in (2, 3):
        advice = "convert the model again" if version == 1 else "the file is damaged or newer than this tool"
        raise FormatError("version", f"GGUF version {version} cannot be read; {advice}", "version", "2 or 3", version)
    cursor.prefix = STRUCT_PREFIXES[byte_order]
    return version, byte_order


def _entry(cursor: Cursor, index: int) -> tuple[str, Value]:
    cursor.subject = f"key {index}"
    cursor.subject = name = cursor.string()
    return name, cursor.value()


def _tensor_row(cursor: Cursor, index: int) -> tuple[str, tuple[int, ...], int, int]:
    cursor.subject = f"tensor {index}"
    cursor.subject = name = cursor.string()
    dimensions = cursor.number("I")
    if dimensions > MAX_DIMENSIONS:
        message = f"declares {dimensions} dimensions; the header is damaged"
        raise FormatError("malformed", message, name, "at most 4", dimensions)
    return name, cursor.numbers("Q", dimensions), cursor.number("I"), cursor.number("Q")
