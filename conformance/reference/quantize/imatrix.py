"""Read an importance matrix, as GGUF or in the format from before it, as llama-quantize does."""

import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...container import FormatError, Model, TensorInfo, Value, ValueType, open_model
from ...errors import ConformanceError
from .encoders.arithmetic import ONE, Floats

# llama-quantize holds a string for a key in 128 bytes.
_LABEL_BYTES = 127
# Far more than a tensor's name, so that some other file is not read whole as one.
_LONGEST_NAME = 1 << 12
_KEYS = {
    "imatrix.datasets": ValueType.ARRAY,
    "imatrix.chunk_count": ValueType.U32,
    "imatrix.chunk_size": ValueType.U32,
}


@dataclass(frozen=True)
class Imatrix:
    # For each weight, the mean square of the activations that each column meets; of each expert in turn, if it has any.
    activations: Mapping[str, Floats]
    # The keys that say where they came from.
    labels: Mapping[str, Value]


def read_imatrix(path: Path) -> Imatrix:
    try:
        # What is not finite is reported by name below.
        with path.open("rb") as stream, np.errstate(all="ignore"):
            is_gguf = stream.read(4) == b"GGUF"
            activations, dataset, chunks = _read_gguf(open_model(path)) if is_gguf else _read_old(stream)
    except (FormatError, _Unusable) as error:
        raise ConformanceError(f"{path} is not a usable importance matrix: {error}") from None
    for name, values in activations.items():
        if not np.all(np.isfinite(values) & (values >= 0)):
            raise ConformanceError(f"{path} is damaged: a sum of squares for {name} is negative, NaN or infinite")
    labels = {
        "file": _file_name(path.name),
        "dataset": None if dataset is None else _file_name(dataset),
        "entries_count": Value(ValueType.U32, len(activations)),
        "chunks_count": Value(ValueType.U32, chunks) if chunks > 0 else None,
    }
    return Imatrix(activations, {f"quantize.imatrix.{key}": value for key, value in labels.items() if value})


class _Unusable(Exception):
    pass


def _file_name(path: str) -> Value:
    kept = os.path.basename(path).encode(errors="surrogateescape")[:_LABEL_BYTES]
    return Value(ValueType.STRING, kept.decode(errors="ignore"))


def _read_gguf(matrix: Model) -> tuple[dict[str, Floats], str | None, int]:
    """The activations, the first data set's name, and the number of chunks."""
    names = sorted({name.rpartition(".")[0] for name in matrix.tensors if name.endswith((".in_sum2", ".counts"))})
    if not names:
        raise _Unusable("it holds no sums of activations; llama-imatrix makes a file that does")
    for key, wanted in _KEYS.items():
        if key not in matrix.metadata or matrix.metadata[key].type != wanted:
            raise _Unusable(f"it needs the key {key}, as {wanted.label}")
    activations = {}
    for name in names:
        sums, counts = (_floats(f"{name}.{part}", matrix.tensors) for part in ("in_sum2", "counts"))
        if not counts.size or sums.size % counts.size or not np.isfinite(counts).all():
            raise _Unusable(f"{name}.counts is not one count for each expert's sums")
        tokens = np.floor(counts.astype(np.float64) + 0.5).astype(np.float32)[:, None]
        # An expert that no token reached has columns of equal importance.
        activations[name] = np.where(tokens > 0, sums.reshape(len(tokens), -1) / tokens, ONE).ravel()
    datasets = matrix.metadata["imatrix.datasets"]
    first = datasets.data[0] if datasets.data and datasets.item_type == ValueType.STRING else None
    return activations, first, matrix.metadata["imatrix.chunk_count"].data


def _floats(name: str, tensors: Mapping[str, TensorInfo]) -> Floats:
    if name not in tensors or tensors[name].type_name != "F32":
        raise _Unusable(f"it needs the tensor {name}, as F32")
    stored = tensors[name]
    return np.frombuffer(b"".join(bytes(stored.little_endian(chunk)) for chunk in stored.chunks()), "<f4")


def _read_old(stream: BinaryIO) -> tuple[dict[str, Floats], str | None, int]:
    """The same. The file has a count, each entry's name, calls and values, and perhaps the chunks and the data set."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)

    def take(count: int, most: int = size) -> bytes:
        if not 0 < count <= min(most, size - stream.tell()):
            raise _Unusable(f"it is not GGUF, and in the older format it is cut or damaged at byte {stream.tell()}")
        return stream.read(count)

    def integer() -> int:
        return int(struct.unpack("<i", take(4))[0])

    def text() -> str:
        return take(integer(), _LONGEST_NAME).partition(b"\0")[0].decode(errors="surrogateescape")

    activations: dict[str, Floats] = {}
    for _ in range(integer()):
        name, calls = text(), integer()
        activations[name] = np.frombuffer(take(4 * integer()), "<f4") / np.float32(max(calls, 1))
    if not activations:
        raise _Unusable("it is not GGUF, and in the older format it has no entries")
    dataset, chunks = None, 0
    with suppress(_Unusable):
        chunks = integer()
        dataset = text()
    return activations, dataset, chunks
