"""The searches for a sub-block's scale. Each column of `x` is a sub-block, and `importance` weighs its errors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .arithmetic import (
    NEGLIGIBLE,
    ONE,
    WRAPS_AT,
    ZERO,
    Floats,
    extreme,
    low_byte,
    nearest,
    nearest_small,
    quotient,
    total,
)

_TENTH = np.float32(0.1)

# The weighted sums of level times weight, and of level squared. Their quotient is the least-squares scale.
Sums = tuple[Floats, Floats]


def spread(weights: Floats, span: int, factor: int) -> Floats:
    """`factor` times the mean square of each run of `span` weights, as a column."""
    runs = weights.reshape(-1, span)
    return np.float32(factor) * np.cumsum(runs * runs, axis=1)[:, -1:] / np.float32(span)


def calibrated(weights: Floats, activations: Floats, span: int, factor: int) -> Floats:
    """The importance under a matrix. It grows with a weight's size, from a floor that the weights around it set."""
    runs = weights.reshape(-1, span)
    return activations.reshape(runs.shape) * np.sqrt(spread(runs, span, factor) + runs * runs)


@dataclass(frozen=True)
class AffineSearch:
    """Stretches the range to `top + first_stretch` levels, then by `stride` of a level more at each step."""

    top: int
    first_stretch: float
    steps: int
    loss: np.ufunc = np.square
    stride: float = 0.1
    # Whether a huge or infinite code stops at the top, and does not wrap as in `nearest`.
    saturates: bool = False

    def codes(self, x: Floats, low: Floats, inverse: Floats, peak: Floats) -> Floats:
        """`peak` is each column's largest magnitude."""
        values = x - low
        values *= inverse
        if np.abs(inverse * (peak - low)).max() < WRAPS_AT / 2:
            return nearest_small(values, 0, self.top)
        # fmax sends NaN to 0.
        return nearest_small(np.fmax(values, ZERO), 0, self.top) if self.saturates else nearest(values, 0, self.top)


def fine_search(top: int) -> AffineSearch:
    """The one that every type with offsets takes under an importance matrix."""
    return AffineSearch(top, -0.9, 37, stride=0.05, saturates=True)


def fit_affine(x: Floats, importance: Floats, search: AffineSearch) -> tuple[Floats, Floats, Floats]:
    """The scales, the offsets to subtract, and the codes, with the least weighted error among those tried."""
    top = np.float32(search.top)

    def error(scale: Floats, low: Floats, codes: Floats) -> Floats:
        """Overwrites `codes`."""
        misses = np.multiply(codes, scale, out=codes)
        misses += low
        misses -= x
        search.loss(misses, out=misses)
        misses *= importance
        return total(misses)

    low, high = _first_lowest(x), x.max(axis=0)
    low[low > 0] = ZERO
    is_flat, peak = high == low, np.maximum(high, -low)
    sum_w, sum_x = total(importance), total(importance * x)
    best_inverse, best_origin = top / (high - low), low.copy()
    scale, first_codes = ONE / best_inverse, nearest(best_inverse * (x - low), 0, search.top)
    first_error = error(scale, low, first_codes.copy())
    # No error is below this, so a flat column keeps its offset.
    least = np.where(is_flat, -np.float32(np.inf), first_error)
    for step in range(search.steps):
        # Each step starts from the best offset so far, so they cannot be taken all at once.
        inverse = (np.float32(search.first_stretch) + np.float32(search.stride) * np.float32(step) + top) / (high - low)
        codes = search.codes(x, low, inverse, peak)
        weighted = importance * codes
        sum_l, sum_ll = total(weighted), total(weighted * codes)
        sum_lx = total(np.multiply(weighted, x, out=weighted))
        determinant = sum_w * sum_ll - sum_l * sum_l
        new_scale = np.divide(sum_w * sum_lx - sum_x * sum_l, determinant)
        new_low = np.divide(sum_ll * sum_x - sum_l * sum_lx, determinant)
        # An offset cannot be above zero, so those columns are fitted without one.
        above = np.flatnonzero(new_low > 0)
        new_scale[above], new_low[above] = sum_lx[above] / sum_ll[above], ZERO
        new_error = error(new_scale, new_low, codes)
        won = np.flatnonzero((determinant > 0) & (new_error < least))
        best_inverse[won], best_origin[won], least[won] = inverse[won], low[won], new_error[won]
        scale[won], low[won] = new_scale[won], new_low[won]
    codes, unbeaten = search.codes(x, best_origin, best_inverse, peak), np.flatnonzero(~(least < first_error))
    codes[:, unbeaten] = first_codes[:, unbeaten]
    scale, codes = _cleared(is_flat, scale, codes)
    return scale, -low, codes


def _first_lowest(x: Floats) -> Floats:
    """Of 0.0 and -0.0, ggml keeps the first, and Q4_1 and Q5_1 store its sign."""
    lowest: Floats = x.min(axis=0)
    zeros = np.flatnonzero(lowest == 0)
    lowest[zeros] = x[x[:, zeros].argmin(axis=0), zeros]
    return lowest


def best_fit(candidates: Iterable[Sums], scale: Floats, gain: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The scale of the candidate that takes most off the squared error, and its place.

    Where none takes off more than `gain`, the scale stays and the place is -1. Rounding makes the winner depend on the
    order, so this is no `argmax`.
    """
    scale, gain, winner = scale.copy(), gain.copy(), np.full(len(scale), -1, np.intp)
    for place, (sum_lx, sum_ll) in enumerate(candidates):
        won = np.flatnonzero((sum_ll > 0) & (sum_lx * sum_lx > gain * sum_ll))
        fitted = sum_lx[won] / sum_ll[won]
        scale[won], gain[won], winner[won] = fitted, fitted * sum_lx[won], place
    return scale, winner


def best_scale(inverses: Sequence[Floats], sums: Callable[[Floats], Sums]) -> tuple[Floats, Floats]:
    """The least-squares scale under the best of the inverses, and that inverse."""
    sum_lx, sum_ll = sums(inverses[0])
    first = quotient(sum_lx, sum_ll)
    scale, winner = best_fit(map(sums, inverses[1:]), first, first * sum_lx)
    return scale, np.stack(inverses)[winner + 1, np.arange(len(scale))]


def fit_by_stretching(x: Floats, importance: Floats, middle: int) -> tuple[Floats, Floats]:
    """For levels on both sides of zero: the scales, and the codes from 0."""
    peak, weighted = extreme(x), importance * x

    def sums(inverse: Floats) -> Sums:
        # Only a negligible peak gives a huge inverse, and that column is cleared.
        levels = nearest_small(inverse * x, -middle, middle - 1)
        squares = importance * levels
        squares *= levels
        levels *= weighted
        return total(levels), total(squares)

    stretches = (0, *range(-9, 0), *range(1, 10))
    scale, inverse = best_scale([-(np.float32(middle) + _TENTH * np.float32(step)) / peak for step in stretches], sums)
    return _unless_negligible(peak, scale, nearest(inverse * x, -middle, middle - 1) + np.float32(middle))


def fit_by_descent(x: Floats, middle: int) -> tuple[Floats, Floats]:
    """Q3_K's search without an importance matrix: the scales, and the codes from 0."""
    peak = extreme(x)
    levels = nearest(np.float32(-middle) / peak * x, -middle, middle - 1)
    scale, levels = _descend(x, x * x, levels, middle - 1, is_signed=True)
    return _unless_negligible(peak, scale, levels + np.float32(middle))


def fit_unsigned(x: Floats, importance: Floats, top: int) -> tuple[Floats, Floats]:
    """For levels from 0 to `top`: the scales, and the codes. ggml holds a negative code in a byte, where it wraps."""
    peak = np.maximum(x.max(axis=0), ZERO)

    def error(inverse: Floats, levels: Floats) -> Floats:
        misses = x - ONE / inverse * levels
        return total(importance * misses * misses)

    best_inverse = np.float32(top) / peak
    least = error(best_inverse, _wrapped(nearest(best_inverse * x)))
    for step in (*range(-4, 0), *range(1, 5)):
        inverse = (_TENTH * np.float32(step) + np.float32(top)) / peak
        new_error = error(inverse, nearest(inverse * x, highest=top))
        least, best_inverse = np.where(new_error < least, (new_error, inverse), (least, best_inverse))
    levels = nearest(best_inverse * x, highest=top)
    return _unless_negligible(peak, *_descend(x, importance, levels, top, is_signed=False))


def _descend(x: Floats, importance: Floats, levels: Floats, top: int, *, is_signed: bool) -> tuple[Floats, Floats]:
    """Move one level at a time while that lessens the error: the scales, and the levels."""
    weighted = importance * x
    sum_lx, sum_ll = total(weighted * levels), total(importance * levels * levels)
    levels = levels if is_signed else _wrapped(levels)
    for _ in range(5):
        has_moved = False
        for weight, share, product, level in zip(x, importance, weighted, levels, strict=True):
            rest_lx, rest_ll = sum_lx - product * level, sum_ll - share * level * level
            wanted = weight * rest_ll / rest_lx
            moved = nearest(wanted, -top - 1, top) if is_signed else nearest(wanted, highest=top)
            new_lx, new_ll = rest_lx + product * moved, rest_ll + share * moved * moved
            wins = (rest_lx > 0) & (moved != level) & ((new_ll if is_signed else rest_ll) > 0)
            wins &= new_lx * new_lx * sum_ll > sum_lx * sum_lx * new_ll
            for kept, new in ((level, moved if is_signed else _wrapped(moved)), (sum_lx, new_lx), (sum_ll, new_ll)):
                np.copyto(kept, new, where=wins)
            has_moved |= bool(wins.any())
        if not has_moved:
            break
    return np.where(sum_ll > 0, sum_lx / sum_ll, ZERO), levels


def _wrapped(levels: Floats) -> Floats:
    return low_byte(levels).astype(np.float32)


def _unless_negligible(peak: Floats, scale: Floats, codes: Floats) -> tuple[Floats, Floats]:
    return _cleared(np.abs(peak) < NEGLIGIBLE, scale, codes)


def _cleared(is_empty: NDArray[np.bool_], scale: Floats, codes: Floats) -> tuple[Floats, Floats]:
    """Overwrites those columns with zeros."""
    empty = np.flatnonzero(is_empty)
    scale[empty], codes[:, empty] = ZERO, ZERO
    return scale, codes
