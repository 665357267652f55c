"""Read and write safetensors files, a piece at a time. The safetensors library cannot give FP8 to numpy."""

import json
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...container.atomic import atomic_write
from ...errors import ConformanceError

Floats = NDArray[np.float32]

WIDTHS = {
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"), 1),
    **dict.fromkeys(("U16", "I16", "F16", "BF16"), 2),
    **dict.fromkeys(("U32", "I32", "F32"), 4),
    **dict.fromkeys(("U64", "I64", "F64"), 8),
}
_CHUNK_BYTES = 1 << 23
# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000
_MAX_DIMENSIONS = 16


def _e4m3_values() -> Floats:
    codes = np.arange(128)
    exponents, fractions = codes >> 3, (codes & 7) / 8
    values = np.where(exponents == 0, fractions * 2.0**-6, (1 + fractions) * 2.0 ** (exponents - 7))
    values[127] = np.nan
    return np.concatenate([values, -values]).astype(np.float32)


E4M3_VALUES = _e4m3_values()

DECODERS: dict[str, Callable[[bytes], Floats]] = {
    "F64": lambda data: np.frombuffer(data, "<f8").astype(np.float32),
    "F32": lambda data: np.frombuffer(data, "<f4"),
    "F16": lambda data: np.frombuffer(data, "<f2").astype(np.float32),
    "BF16": lambda data: (np.frombuffer(data, "<u2").astype(np.uint32) << np.uint32(16)).view(np.float32),
    "F8_E4M3": lambda data: E4M3_VALUES[np.frombuffer(data, np.uint8)],
    "F8_E5M2": lambda data: (np.frombuffer(data, np.uint8).astype("<u2") << 8).view("<f2").astype(np.float32),
    "F8_E8M0": lambda data: np.exp2(np.frombuffer(data, np.uint8) - np.float32(127)).astype(np.float32),
}


@dataclass(frozen=True, slots=True)
class StoredTensor:
    """`shape` is in numpy's order, row length last; `dtype` is the format's own name, such as BF16."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path
    offset: int

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * WIDTHS[self.dtype]

    def read(self, start: int, count: int) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(self.offset + start)
            data = stream.read(count)
        if len(data) != count:
            raise ConformanceError(f"{self.path} was cut short while {self.name} was being read")
        return data

    def chunks(self) -> Iterator[bytes]:
        """The bytes as stored."""
        for start in range(0, self.byte_count, _CHUNK_BYTES):
            yield self.read(start, min(_CHUNK_BYTES, self.byte_count - start))

    def floats(self, start: int = 0, count: int | None = None) -> Floats:
        """A run of elements, flat and with no FP8 scale applied."""
        if self.dtype not in DECODERS:
            raise ConformanceError(f"{self.name} in {self.path.name} holds {self.dtype}, not floating-point weights")
        width = WIDTHS[self.dtype]
        return DECODERS[self.dtype](self.read(start * width, self.byte_count if count is None else count * width))


def read_safetensors(path: Path) -> dict[str, StoredTensor]:
    """The tensors that a file's header lists, each checked to lie within the file."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        lead = stream.read(8)
        if lead == b"version ":
            raise ConformanceError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull`")
        length = int.from_bytes(lead, "little")
        if len(lead) < 8 or length > min(size - 8, _MAX_HEADER_BYTES):
            raise ConformanceError(f"{path} is cut short or is not a safetensors file; download it again")
        try:
            entries = json.loads(stream.read(length))
        except (ValueError, RecursionError):
            entries = None
    if not isinstance(entries, dict):
        raise ConformanceError(f"{path} is not a safetensors file: its header is not a JSON object")
    entries.pop("__metadata__", None)
    tensors = {name: _entry(path, name, entry, 8 + length) for name, entry in entries.items()}
    needed = max((tensor.offset + tensor.byte_count for tensor in tensors.values()), default=0)
    if needed > size:
        raise ConformanceError(f"{path} is cut short: it has {size} of {needed} bytes; download it again")
    return tensors


def _entry(path: Path, name: str, entry: Any, base: int) -> StoredTensor:
    try:
        dtype, shape, (start, end) = str(entry["dtype"]), tuple(entry["shape"]), entry["data_offsets"]
    except (KeyError, TypeError, ValueError):
        raise ConformanceError(f"{path}: the header entry of {name} is malformed") from None
    if dtype not in WIDTHS:
        raise ConformanceError(f"{path}: {name} has the unsupported type {dtype}")
    if len(shape) > _MAX_DIMENSIONS:
        raise ConformanceError(f"{path}: {name} has {len(shape)} dimensions; at most {_MAX_DIMENSIONS} are read")
    are_sizes = all(type(number) is int and 0 <= number < 1 << 63 for number in (*shape, start, end))
    if not are_sizes or end - start != math.prod(shape) * WIDTHS[dtype]:
        raise ConformanceError(f"{path}: the shape and offsets of {name} do not agree")
    return StoredTensor(name, dtype, shape, path, base + start)


def write_safetensors(path: Path, tensors: Mapping[str, tuple[str, tuple[int, ...], Iterable[bytes]]]) -> None:
    """Each tensor is a dtype, a shape and its bytes, which are taken when its turn comes."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    # Widest first, so that every tensor is aligned to its own width.
    ordered, offset = sorted(tensors.items(), key=lambda entry: -WIDTHS[entry[1][0]]), 0
    for name, (dtype, shape, _) in ordered:
        end = offset + math.prod(shape) * WIDTHS[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with atomic_write(path) as stream:
        stream.write(struct.pack("<Q", len(text)) + text)
        for _, (_, _, chunks) in ordered:
            stream.writelines(chunks)
