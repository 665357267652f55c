"""The reference saver: streaming, atomic, and canonical in layout."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .atomic import atomic_write
from .errors import FormatError
from .layout import MAGIC, STRUCT_PREFIXES, ByteOrder, align, alignment_of
from .model import SPLIT_KEYS, Model
from .reader import TensorInfo
from .tensor_types import TensorType
from .values import STRUCT_CODES, Value, ValueType, encode_text


@dataclass(frozen=True, slots=True)
class Tensor:
    """A tensor to save. `chunks` is called once, when its turn comes."""

    name: str
    shape: tuple[int, ...]
    type: TensorType
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def copy_of(cls, stored: TensorInfo) -> "Tensor":
        if stored.type is None:
            raise FormatError("malformed", f"has unknown {stored.type_name}", stored.name)
        return cls(stored.name, stored.shape, stored.type, stored.chunks)


def save(
    path: Path,
    metadata: Mapping[str, Value],
    tensors: Sequence[Tensor],
    *,
    version: int = 3,
    byte_order: ByteOrder = "little",
) -> None:
    """Write a file with the tensors contiguous and in order, each padded to the alignment.

    Tensor data is written as given, so it must already be in `byte_order`.
    """
    with atomic_write(path) as stream:
        stream.writelines(encode(metadata, tensors, version=version, byte_order=byte_order))


def encode(
    metadata: Mapping[str, Value], tensors: Sequence[Tensor], *, version: int = 3, byte_order: ByteOrder = "little"
) -> Iterator[bytes]:
    """The bytes that `save` writes, piece by piece."""
    return encode_entries(tuple(metadata.items()), tensors, version=version, byte_order=byte_order)


def encode_entries(
    entries: Sequence[tuple[str, Value]], tensors: Sequence[Tensor], *, version: int, byte_order: ByteOrder
) -> Iterator[bytes]:
    """As `encode`, for keys that may repeat."""
    alignment = alignment_of(dict(entries))
    header = _header(entries, tensors, version, STRUCT_PREFIXES[byte_order])
    yield header + bytes(-len(header) % alignment)
    for tensor in tensors:
        written, expected = 0, tensor.type.byte_count(tensor.shape)
        for chunk in tensor.chunks():
            written += len(chunk)
            yield chunk
        if written != expected:
            raise ValueError(f"{tensor.name} has {written} bytes of data; its shape needs {expected}")
        yield bytes(-written % alignment)


def resave(model: Model, path: Path) -> None:
    """Save a model as one file. A single file in canonical layout comes out byte for byte."""
    if model.missing:
        raise FormatError("truncated", "this shard is missing", model.missing[0].name)
    if path.exists() and any(isinstance(source, Path) and path.samefile(source) for source in model.paths):
        raise ValueError(f"{path} is an input; save to another path")
    metadata = model.metadata
    if len(model.files) > 1:
        metadata = {name: value for name, value in metadata.items() if name not in SPLIT_KEYS}
    first = model.files[0]
    tensors = [Tensor.copy_of(stored) for file in model.files for stored in file.tensors]
    save(path, metadata, tensors, version=first.version, byte_order=first.byte_order)


def _header(entries: Sequence[tuple[str, Value]], tensors: Sequence[Tensor], version: int, prefix: str) -> bytes:
    parts = [MAGIC, struct.pack(prefix + "IQQ", version, len(tensors), len(entries))]
    for name, value in entries:
        parts += [_string(name, prefix), struct.pack(prefix + "I", value.type), _payload(value, prefix)]
    offset, alignment = 0, alignment_of(dict(entries))
    for tensor in tensors:
        rank = len(tensor.shape)
        row = struct.pack(f"{prefix}I{rank}QIQ", rank, *tensor.shape, tensor.type.id, offset)
        parts += [_string(tensor.name, prefix), row]
        offset = align(offset + tensor.type.byte_count(tensor.shape), alignment)
    return b"".join(parts)


def _string(text: str, prefix: str) -> bytes:
    data = encode_text(text)
    return struct.pack(prefix + "Q", len(data)) + data


def _strings(texts: Sequence[str], prefix: str) -> bytes:
    """`_string` many times, without a call for each: a vocabulary has 500,000."""
    length, joined = struct.Struct(prefix + "Q").pack, bytearray()
    for text in texts:
        data = text.encode("utf-8", "surrogateescape")
        joined += length(len(data))
        joined += data
    return bytes(joined)


def _payload(value: Value, prefix: str) -> bytes:
    if value.type is ValueType.STRING:
        return _string(value.data, prefix)
    if value.item_type is None:
        return struct.pack(prefix + STRUCT_CODES[value.type], value.data)
    lead = struct.pack(prefix + "IQ", value.item_type, len(value.data))
    if value.item_type is ValueType.STRING:
        return lead + _strings(value.data, prefix)
    if value.item_type is ValueType.ARRAY:
        return lead + b"".join([_payload(item, prefix) for item in value.data])
    return lead + struct.pack(f"{prefix}{len(value.data)}{STRUCT_CODES[value.item_type]}", *value.data)
