"""Read a model's tensors, or some of their rows, as float64, in memory that does not grow with the model."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from ...container import Model, TensorInfo
from ..quantize.dequantize import dequantize
from .arrays import Array
from .definition import NoReference

# A larger matrix is multiplied a part at a time.
_WEIGHTS_AT_ONCE = 1 << 21
# A model with no more weights than this is decoded once, for all its passes. Of a larger one nothing is kept.
_WEIGHTS_KEPT = 1 << 22


def row_count(tensor: TensorInfo) -> int:
    return math.prod(tensor.shape[1:])


class Storage:
    def __init__(self, model: Model) -> None:
        self.tensors = model.tensors
        self.is_small = model.parameter_count <= _WEIGHTS_KEPT
        self._kept = _decode_all(model) if self.is_small else {}

    def for_part(self, model: Model) -> "Storage":
        """For the same files with some tensors left out, without decoding any again."""
        part = copy(self)
        part.tensors = model.tensors
        return part

    def rows(self, tensor: TensorInfo, start: int, stop: int) -> Array:
        """The rows of all of a tensor's matrices are counted through."""
        if not 0 <= start <= stop <= row_count(tensor):
            raise NoReference(f"{tensor.name} has no rows {start} to {stop}")
        if tensor.name in self._kept:
            return self._kept[tensor.name][start:stop]
        if tensor.type is None:
            raise NoReference(f"{tensor.name} is of {tensor.type_name}, which cannot be decoded")
        length = tensor.shape[0]
        part = replace(
            tensor, shape=(length, stop - start), start=tensor.start + tensor.type.byte_count((length, start))
        )
        return _decode(part, part.chunks())

    def whole(self, tensor: TensorInfo) -> Array:
        """In numpy's order, with the row length last."""
        return self.rows(tensor, 0, row_count(tensor)).reshape(tensor.shape[::-1])

    def in_parts(self, tensor: TensorInfo, start: int, stop: int) -> Iterator[Array]:
        step = max(_WEIGHTS_AT_ONCE // max(tensor.shape[0], 1), 1)
        for first in range(start, max(stop, start + 1), step):
            yield self.rows(tensor, first, min(first + step, stop))


def _decode_all(model: Model) -> dict[str, Array]:
    """A tensor without a size is no fault until a pass asks for it."""
    stored = (each for file in model.files for each in file.tensor_chunks())
    return {tensor.name: _decode(tensor, chunks) for tensor, chunks in stored if tensor.shape and tensor.byte_count}


def _decode(tensor: TensorInfo, chunks: Iterator[bytes]) -> Array:
    data = b"".join(map(tensor.little_endian, chunks))
    rows = dequantize(data, tensor.type_name).astype(np.float64).reshape(row_count(tensor), tensor.shape[0])
    rows.flags.writeable = False
    return rows
