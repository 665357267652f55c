"""Safetensors files. The library validates and lists them; the data is read and written here, a piece at a time.

The library cannot give FP8 to numpy, and writes only tensors that are all in memory at once.
"""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ...container.atomic import atomic_write
from ...errors import ConformanceError
from ..floats import DECODERS, Floats

# The library lists each tensor's type and shape, but not its size or its offset.
_BITS = {
    "F4": 4,
    **dict.fromkeys(("F6_E2M3", "F6_E3M2"), 6),
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E4M3", "F8_E4M3FNUZ", "F8_E5M2", "F8_E5M2FNUZ", "F8_E8M0"), 8),
    **dict.fromkeys(("U16", "I16", "F16", "BF16"), 16),
    **dict.fromkeys(("U32", "I32", "F32"), 32),
    **dict.fromkeys(("U64", "I64", "F64", "C64"), 64),
}
_CHUNK_BYTES = 1 << 23
_MAX_DIMENSIONS = 16


def _byte_count(dtype: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * _BITS[dtype] // 8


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
        return _byte_count(self.dtype, self.shape)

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
            raise ConformanceError(f"{self.name} in {self.path} holds {self.dtype}, not F32, F16, BF16 or FP8")
        width = _BITS[self.dtype] // 8
        return DECODERS[self.dtype](self.read(start * width, self.byte_count if count is None else count * width))


def read_safetensors(path: Path) -> dict[str, StoredTensor]:
    """A valid file's tensors, in the order of their data."""
    with path.open("rb") as stream:
        lead = stream.read(8)
    if lead == b"version ":
        raise ConformanceError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull`")
    tensors, offset = {}, 8 + int.from_bytes(lead, "little")
    for name, dtype, shape in _listing(path):
        if dtype not in _BITS:
            raise ConformanceError(f"{path}: {name} has the unsupported type {dtype}")
        if len(shape) > _MAX_DIMENSIONS:
            raise ConformanceError(f"{path}: {name} has {len(shape)} dimensions; at most {_MAX_DIMENSIONS} are read")
        tensors[name] = StoredTensor(name, dtype, shape, path, offset)
        # The library has checked that each tensor starts where the one before it ends.
        offset += tensors[name].byte_count
    return tensors


def _listing(path: Path) -> list[tuple[str, str, tuple[int, ...]]]:
    try:
        with safe_open(path, "numpy", backend="pread") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
            return [(name, each.get_dtype(), tuple(each.get_shape())) for name, each in slices.items()]
    except SafetensorError as error:
        raise ConformanceError(f"{path} {_fault(error)}") from None
    except (MemoryError, OSError) as error:
        # The library maps the whole file to parse its header, which a limit on address space can forbid.
        raise ConformanceError(f"{path} cannot be mapped into memory: {error}") from None


def _fault(error: SafetensorError) -> str:
    """The library has one exception for every fault, and its words for a broken download do not suggest one."""
    reason = str(error).removeprefix("Error while deserializing header: ")
    if "not fully covered" in reason:
        return "is cut short, or has bytes after its last tensor; download it again"
    if reason in ("header too small", "header too large", "invalid header length"):
        return "is cut short or is not a safetensors file; download it again"
    return f"is not a valid safetensors file: {reason}"


def write_safetensors(path: Path, tensors: Mapping[str, tuple[str, tuple[int, ...], Iterable[bytes]]]) -> None:
    """Each tensor is a dtype, a shape and its bytes, which are taken when its turn comes."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    # Widest first, so that every tensor is aligned to its own width.
    ordered, offset = sorted(tensors.items(), key=lambda entry: -_BITS[entry[1][0]]), 0
    for name, (dtype, shape, _) in ordered:
        end = offset + _byte_count(dtype, shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with atomic_write(path) as stream:
        stream.write(struct.pack("<Q", len(text)) + text)
        for _, (_, _, chunks) in ordered:
            stream.writelines(chunks)
