"""The codebooks of the IQ1, IQ2 and IQ3 types. A group of 4 or 8 weights is stored as the index of a grid point."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .arithmetic import Floats

Indices = NDArray[np.intp]

# For each grid: the values that ggml's search gives the levels, and how many of the least distances to a pattern of
# levels count as near it.
_GRIDS = {
    "IQ1_S": ((-1, 0, 1), 3),
    "IQ2_XXS": ((1, 3, 5), 2),
    "IQ2_XS": ((1, 3, 5), 2),
    "IQ2_S": ((1, 3, 5), 1),
    "IQ3_XXS": (tuple(range(1, 16, 2)), 2),
    "IQ3_S": (tuple(range(1, 16, 2)), 3),
}
_PATTERNS_AT_ONCE = 512


@dataclass(frozen=True)
class Grid:
    """A pattern is a group's levels read as a number, with the first level as the lowest digit."""

    top: int
    # One column of values for each point.
    points: Floats
    # One column for each pattern: the points that are tried for it, nearest first. The first also fills the column.
    neighbours: NDArray[np.int16]
    # For each pattern, how many rows of `neighbours` to read; 0 if it is a point itself. Few different numbers occur.
    depths: Indices

    @property
    def width(self) -> int:
        return len(self.points)

    def groups(self, x: Floats) -> Floats:
        """From one column for each sub-block to one for each group, with all the first groups first."""
        return np.ascontiguousarray(x.reshape(-1, self.width, x.shape[1]).swapaxes(0, 1)).reshape(self.width, -1)

    def values(self, indices: Indices) -> Floats:
        """From one row of indices for each group of a sub-block, to one row of values for each weight."""
        return np.ascontiguousarray(self.points.take(indices, axis=1).swapaxes(0, 1)).reshape(-1, indices.shape[1])

    def snap(
        self, levels: Floats, x: Floats, importance: Floats, scales: Floats, shifts: Floats | None = None
    ) -> tuple[Indices, NDArray[np.bool_]]:
        """For each group, the point near its levels that has the least error, and whether they were off the grid.

        A point stands for the weights `scales * (point + shifts)`.
        """
        patterns = (np.float32(self.top + 1) ** np.arange(self.width, dtype=np.float32) @ levels).astype(np.intp)
        chosen, depths = self.neighbours[0].take(patterns).astype(np.intp), self.depths.take(patterns)
        for depth in np.flatnonzero(np.bincount(depths)[1:]) + 1:
            alike = np.flatnonzero(depths == depth)
            tried = self.neighbours[:depth].take(patterns.take(alike), axis=1).astype(np.intp)
            errors, scale = np.zeros(tried.shape, np.float32), scales.take(alike)
            for values, weights, shares in zip(self.points, x, importance, strict=True):
                misses = values.take(tried)
                if shifts is not None:
                    misses += shifts.take(alike)
                misses *= scale
                misses -= weights.take(alike)
                errors += shares.take(alike) * misses * misses
            chosen[alike] = tried[errors.argmin(axis=0), np.arange(len(alike))]
        return chosen, depths > 0


@cache
def grid_of(name: str) -> Grid:
    from gguf import quants

    (values, shells), decoder = _GRIDS[name], getattr(quants, name)
    decoder.init_grid()
    levels = np.searchsorted(decoder.grid_map, decoder.grid.reshape(decoder.grid_shape))
    base, width = len(values), levels.shape[1]
    patterns = np.arange(base**width)[:, None] // base ** np.arange(width) % base
    starts = range(0, len(patterns), _PATTERNS_AT_ONCE)
    near = [each for start in starts for each in _near(patterns[start : start + _PATTERNS_AT_ONCE], levels, shells)]
    counts = np.array([len(each) for each in near])
    # Rounding up to two significant bits lets many patterns be searched together, at little waste.
    units = 1 << np.maximum(np.log2(counts).astype(np.intp) - 1, 0)
    depths = -(-counts // units) * units
    neighbours = np.tile(np.array([each[0] for each in near], np.int16), (depths.max(), 1))
    for pattern, each in enumerate(near):
        neighbours[: len(each), pattern] = each
    is_point = (levels[neighbours[0]] == patterns).all(axis=1)
    points = np.ascontiguousarray(np.array(values, np.float32)[levels].T)
    return Grid(base - 1, points, neighbours, np.where(is_point, 0, depths))


def _near(patterns: Indices, levels: Indices, shells: int) -> list[Indices]:
    """For each pattern, the points at its `shells` least distances, by distance and then by index; or just itself."""
    left, right = patterns.astype(np.float32), levels.astype(np.float32)
    distances = (left * left).sum(axis=1)[:, None] + (right * right).sum(axis=1) - 2 * left @ right.T
    least = reach = distances.min(axis=1, keepdims=True)
    for _ in range(shells - 1):
        reach = np.where(distances > reach, distances, np.float32(np.inf)).min(axis=1, keepdims=True)
    rows, indices = np.nonzero(distances <= np.where(least > 0, reach, 0))
    return np.split(indices[np.lexsort((distances[rows, indices], rows))], np.flatnonzero(np.diff(rows)) + 1)
