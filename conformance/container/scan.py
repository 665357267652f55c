"""One pass over a file's bytes, for everything that needs them."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from .errors import FormatError
from .floats import FLOAT_FIELDS, survey
from .opening import open_regular
from .reader import GgufFile, TensorInfo
from .remote import Location

_CHUNK_BYTES = 1 << 20


@dataclass
class TensorScan:
    not_finite: int = 0
    # Rows that are all zeros. A row longer than a chunk counts once for each of its pieces.
    zero_rows: int = 0
    rows: int = 0
    sha256: str | None = None


@dataclass(frozen=True)
class FileScan:
    # Tensors that overlap others, are cut short or have no size are left out.
    tensors: dict[str, TensorScan]
    sha256: str | None


def scan(file: GgufFile, *, hashing: bool) -> FileScan:
    """Survey every tensor's numbers and, if `hashing`, hash each tensor and the whole file."""
    whole, scans = hashlib.sha256(), {}
    with file.path.open("rb") as stream, ThreadPoolExecutor(1) as helper:

        def read(count: int, chunk_bytes: int) -> Iterator[bytes]:
            for chunk in _chunks(stream, count, chunk_bytes, file.path):
                # The file's hash is taken on another core while the caller works on the chunk.
                hashed = helper.submit(whole.update, chunk) if hashing and len(chunk) > 1 << 16 else None
                if hashing and not hashed:
                    whole.update(chunk)
                yield chunk
                if hashed:
                    hashed.result()

        position = 0
        for tensor in sorted(file.tensors, key=lambda each: each.start):
            if tensor.byte_count is not None and position <= tensor.start <= file.size - tensor.byte_count:
                all(read(tensor.start - position, _CHUNK_BYTES))
                scans[tensor.name] = _scan_tensor(tensor, read(tensor.byte_count, _chunk_bytes(tensor)), hashing)
                position = tensor.start + tensor.byte_count
        if hashing:
            all(read(file.size - position, _CHUNK_BYTES))
    return FileScan(scans, whole.hexdigest() if hashing else None)


def file_sha256(location: Location) -> str:
    digest = hashlib.sha256()
    with open_regular(location) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _chunks(stream: BinaryIO, count: int, chunk_bytes: int, location: Location) -> Iterator[bytes]:
    for start in range(0, count, chunk_bytes):
        wanted = min(chunk_bytes, count - start)
        if len(chunk := stream.read(wanted)) < wanted:
            raise FormatError("truncated", "the file shrank while it was being read", location.name)
        yield chunk


def _row_bytes(tensor: TensorInfo) -> int:
    assert tensor.type is not None
    return max(tensor.type.byte_count(tensor.shape[:1]), tensor.type.block_bytes)


def _chunk_bytes(tensor: TensorInfo) -> int:
    """Whole rows if they fit, and otherwise whole blocks."""
    assert tensor.type is not None
    unit = _row_bytes(tensor) if _row_bytes(tensor) <= _CHUNK_BYTES else tensor.type.block_bytes
    return _CHUNK_BYTES - _CHUNK_BYTES % unit


def _scan_tensor(tensor: TensorInfo, chunks: Iterator[bytes], hashing: bool) -> TensorScan:
    assert tensor.type is not None
    found, digest, row_bytes = TensorScan(), hashlib.sha256(), _row_bytes(tensor)
    for chunk in chunks:
        if hashing:
            digest.update(tensor.little_endian(chunk))
        if tensor.type.name in FLOAT_FIELDS:
            not_finite, is_live = survey(chunk, tensor.type, tensor.byte_order)
            rows = max(len(chunk) // row_bytes, 1)
            found.not_finite += not_finite
            found.zero_rows += rows - int(np.count_nonzero(is_live.reshape(rows, -1).any(axis=1)))
            found.rows += rows
    found.sha256 = digest.hexdigest() if hashing else None
    return found
