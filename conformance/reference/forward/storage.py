"""Read a model's tensors, or some of their rows, as float64, in memory that does not grow with the model."""

import math
from collections.abc import Iterator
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
        self._kept: dict[str, Array] = {}

    def rows(self, tensor: TensorInfo, start: int, stop: int) -> Array:
        """The rows of all of a tensor's matrices are counted through."""
        if not 0 <= start <= stop <= row_count(tensor):
            raise NoReference(f"{tensor.name} has no rows {start} to {stop}")
        if tensor.type is None:
            raise NoReference(f"{tensor.name} is of {tensor.type_name}, which cannot be decoded")
        if not self.is_small:
            length = tensor.shape[0]
            skipped = tensor.type.byte_count((length, start))
            return _decode(replace(tensor, shape=(length, stop - start), start=tensor.start + skipped))
        if tensor.name not in self._kept:
            self._kept[tensor.name] = _decode(tensor)
        return self._kept[tensor.name][start:stop]

    def whole(self, tensor: TensorInfo) -> Array:
        """In numpy's order, with the row length last."""
        return self.rows(tensor, 0, row_count(tensor)).reshape(tensor.shape[::-1])

    def in_parts(self, tensor: TensorInfo, start: int, stop: int) -> Iterator[Array]:
        step = max(_WEIGHTS_AT_ONCE // max(tensor.shape[0], 1), 1)
        for first in range(start, max(stop, start + 1), step):
            yield self.rows(tensor, first, min(first + step, stop))


def _decode(tensor: TensorInfo) -> Array:
    data = b"".join(map(tensor.little_endian, tensor.chunks()))
    rows = dequantize(data, tensor.type_name).astype(np.float64).reshape(row_count(tensor), tensor.shape[0])
    rows.flags.writeable = False
    return rows
