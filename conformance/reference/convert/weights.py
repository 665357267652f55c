"""Tensors that are computed a few rows at a time, and the transforms between them."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checkpoints.mxfp4 import PackedRows
from ..checkpoints.safetensors_file import StoredTensor
from ..floats import Floats
from ..quantize.dequantize import dequantize

Indices = NDArray[np.int64]

_CHUNK_ELEMENTS = 1 << 21


@dataclass(frozen=True)
class Weights:
    """`shape` is in numpy's order. `rows` takes a range, counted across all axes but the last."""

    shape: tuple[int, ...]
    rows: Callable[[int, int], Floats]
    # The checkpoint's tensor, if these are its elements in its order.
    stored: StoredTensor | None = None
    # The same rows as ggml's blocks, if the model was trained in that type.
    mxfp4: PackedRows | None = None

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def height(self) -> int:
        return math.prod(self.shape[:-1])

    def chunks(self) -> Iterator[Floats]:
        return (self.rows(start, stop) for start, stop in self.spans())

    def spans(self) -> Iterator[tuple[int, int]]:
        step = max(1, _CHUNK_ELEMENTS // self.width)
        return ((start, min(start + step, self.height)) for start in range(0, self.height, step))

    def mapped(self, function: Callable[[Floats], Floats]) -> "Weights":
        return Weights(self.shape, lambda start, stop: function(self.rows(start, stop)))

    def reshaped(self, *shape: int) -> "Weights":
        if shape[-1] == self.width:
            return Weights(shape, self.rows, self.stored, self.mxfp4)
        return Weights(shape, lambda start, stop: self.rows(0, self.height).reshape(-1, shape[-1])[start:stop])

    def picked(self, order: Indices) -> "Weights":
        """The rows in `order`; of a vector, the elements."""
        if len(self.shape) == 1:
            return self.picked_columns(order)

        def rows(start: int, stop: int) -> Floats:
            wanted = order[start:stop]
            first = int(wanted.min())
            return self.rows(first, int(wanted.max()) + 1)[wanted - first]

        return Weights((len(order), self.width), rows)

    def picked_columns(self, order: Indices) -> "Weights":
        return Weights((*self.shape[:-1], len(order)), lambda start, stop: self.rows(start, stop)[:, order])

    def part(self, first: int, count: int) -> "Weights":
        """The same rows of each matrix in a stack."""
        *stack, height, width = self.shape
        order = (np.arange(math.prod(stack))[:, None] * height + np.arange(first, first + count)).ravel()
        return self.picked(order).reshaped(*stack, count, width)

    def matrices(self) -> list["Weights"]:
        height = self.shape[-2]

        def matrix(first: int) -> Weights:
            return Weights(self.shape[-2:], lambda start, stop: self.rows(first + start, first + stop))

        return [matrix(first) for first in range(0, self.height, height)]

    def transposed(self) -> "Weights":
        """Each matrix in a stack."""

        def turn(matrix: Weights) -> Weights:
            if matrix.height * matrix.width > _CHUNK_ELEMENTS:
                return Weights(matrix.shape[::-1], _SpilledColumns(matrix))
            return Weights(matrix.shape[::-1], lambda start, stop: matrix.rows(0, matrix.height).T[start:stop])

        *stack, height, width = self.shape
        return joined([turn(matrix) for matrix in self.matrices()]).reshaped(*stack, width, height)


class _SpilledColumns:
    """A large matrix's columns, as rows. Each chunk is transposed once, into a file that goes with the last column."""

    def __init__(self, matrix: Weights) -> None:
        self._matrix = matrix
        self._file: IO[bytes] | None = None
        self._heights: list[int] = []

    def __call__(self, start: int, stop: int) -> Floats:
        file = self._file = self._file or self._spill()
        columns, top = np.empty((stop - start, self._matrix.height), np.float32), 0
        for height in self._heights:
            file.seek(4 * (top * self._matrix.width + start * height))
            data = file.read(4 * (stop - start) * height)
            columns[:, top : top + height] = np.frombuffer(data, np.float32).reshape(-1, height)
            top += height
        if stop == self._matrix.width:
            file.close()
            self._file = None
        return columns

    def _spill(self) -> IO[bytes]:
        file, self._heights = tempfile.TemporaryFile(), []  # noqa: SIM115 - outlives this call
        try:
            for chunk in self._matrix.chunks():
                file.write(chunk.T.tobytes())
                self._heights.append(len(chunk))
            file.flush()
        except OSError as error:
            # Without a name, the output would be blamed.
            raise OSError(error.errno, error.strerror, error.filename or tempfile.gettempdir()) from None
        return file


def constant(values: ArrayLike) -> Weights:
    vector = np.asarray(values, np.float32)
    return Weights(vector.shape, lambda start, stop: vector[None])


def from_mxfp4(shape: tuple[int, ...], packed: PackedRows) -> Weights:
    def rows(start: int, stop: int) -> Floats:
        return dequantize(packed(start, stop).tobytes(), "MXFP4").reshape(stop - start, -1)

    return Weights(shape, rows, mxfp4=packed)


def joined(parts: Sequence[Weights]) -> Weights:
    """Vectors end to end, or the rows of one matrix after another."""
    if len(parts[0].shape) == 1:
        width = sum(part.width for part in parts)
        return Weights((width,), lambda start, stop: np.hstack([part.rows(0, 1) for part in parts]))
    edges = np.cumsum([0, *(part.height for part in parts)]).tolist()

    def rows(start: int, stop: int) -> Floats:
        spans = zip(parts, edges, edges[1:], strict=False)
        return np.vstack(
            [part.rows(max(start, a) - a, min(stop, b) - a) for part, a, b in spans if a < stop and start < b]
        )

    return Weights((edges[-1], parts[0].width), rows)


def fused(parts: Sequence[Weights]) -> Weights:
    """As `joined`, but stacks are joined matrix by matrix."""
    if len(parts[0].shape) < 3:
        return joined(parts)
    matrices = [matrix for group in zip(*(part.matrices() for part in parts), strict=True) for matrix in group]
    return joined(matrices).reshaped(parts[0].shape[0], sum(part.shape[1] for part in parts), parts[0].width)


def swapped_axes(groups: int, first: int, second: int, run: int = 1) -> Indices:
    """The order that reads (groups, first, second, run) as (groups, second, first, run)."""
    return np.arange(groups * first * second * run).reshape(groups, first, second, run).swapaxes(1, 2).ravel()
