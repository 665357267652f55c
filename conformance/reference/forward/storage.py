"""Read a tensor, or some of its rows, as float64. Nothing is kept, so memory does not grow with the model."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...container import TensorInfo
from ..quantize.dequantize import dequantize
from .arrays import Array
from .definition import NoReference

# A larger matrix is multiplied a part at a time.
_WEIGHTS_AT_ONCE = 1 << 21


def row_count(tensor: TensorInfo) -> int:
    return math.prod(tensor.shape[1:])


def read_rows(tensor: TensorInfo, start: int, stop: int) -> Array:
    """The rows of all of a tensor's matrices are counted through."""
    length = tensor.shape[0]
    if tensor.type is None or not 0 <= start <= stop <= row_count(tensor):
        raise NoReference(f"{tensor.name}, of {tensor.type_name}, has no rows {start} to {stop} that can be decoded")
    part = replace(tensor, shape=(length, stop - start), start=tensor.start + tensor.type.byte_count((length, start)))
    data = b"".join(map(part.little_endian, part.chunks()))
    return dequantize(data, tensor.type_name).astype(np.float64).reshape(stop - start, length)


def read(tensor: TensorInfo) -> Array:
    """In numpy's order, with the row length last."""
    return read_rows(tensor, 0, row_count(tensor)).reshape(tensor.shape[::-1])


def in_parts(tensor: TensorInfo, start: int, stop: int) -> Iterator[Array]:
    step = max(_WEIGHTS_AT_ONCE // max(tensor.shape[0], 1), 1)
    for first in range(start, max(stop, start + 1), step):
        yield read_rows(tensor, first, min(first + step, stop))
