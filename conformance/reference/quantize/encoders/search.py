"""The searches for a sub-block's scale. Each column of `x` is a sub-block."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .arithmetic import NEGLIGIBLE, ONE, ZERO, Floats, extreme, nearest, quotient, total

_TENTH = np.float32(0.1)


@dataclass(frozen=True)
class AffineSearch:
    """Stretches the range to `top + first_stretch` levels, then by a tenth of a level more at each step."""

    top: int
    first_stretch: float
    steps: int
    loss: np.ufunc


def fit_affine(x: Floats, importance: Floats, search: AffineSearch) -> tuple[Floats, Floats, Floats]:
    """The scales, the offsets to subtract, and the codes, with the least weighted error among those tried."""
    top = np.float32(search.top)

    def error(scale: Floats, low: Floats, codes: Floats) -> Floats:
        misses = scale * codes
        misses += low
        misses -= x
        search.loss(misses, out=misses)
        misses *= importance
        return total(misses)

    low, high = np.minimum(x.min(axis=0), ZERO), x.max(axis=0)
    is_flat = high == low
    sum_w, sum_x = total(importance), total(importance * x)
    best_inverse, best_origin = top / (high - low), low
    scale = ONE / best_inverse
    least = error(scale, low, nearest(best_inverse * (x - low), 0, search.top))
    for step in range(search.steps):
        # Each step starts from the best offset so far, so they cannot be taken all at once.
        inverse = (np.float32(search.first_stretch) + _TENTH * np.float32(step) + top) / (high - low)
        codes = nearest(inverse * (x - low), 0, search.top)
        weighted = importance * codes
        sum_l, sum_ll, sum_lx = total(weighted), total(weighted * codes), total(weighted * x)
        determinant = sum_w * sum_ll - sum_l * sum_l
        fitted_low = (sum_ll * sum_x - sum_l * sum_lx) / determinant
        new_scale = np.where(fitted_low > 0, sum_lx / sum_ll, (sum_w * sum_lx - sum_x * sum_l) / determinant)
        new_low = np.minimum(fitted_low, ZERO, dtype=np.float32)
        new_error = error(new_scale, new_low, codes)
        wins = (determinant > 0) & (new_error < least) & ~is_flat
        best_inverse, best_origin = np.where(wins, inverse, best_inverse), np.where(wins, low, best_origin)
        least, scale, low = np.where(wins, (new_error, new_scale, new_low), (least, scale, low))
    codes = nearest(best_inverse * (x - best_origin), 0, search.top)
    return np.where(is_flat, ZERO, scale), -low, np.where(is_flat, ZERO, codes)


def best_scale(inverses: Iterable[Floats], sums: Callable[[Floats], tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The least-squares scale under the best of the inverses, and that inverse.

    `sums` gives the weighted sums of level times weight, and of level squared.
    """
    best_inverse, *others = inverses
    sum_lx, sum_ll = sums(best_inverse)
    scale = quotient(sum_lx, sum_ll)
    gain = scale * sum_lx
    for inverse in others:
        sum_lx, sum_ll = sums(inverse)
        wins = (sum_ll > 0) & (sum_lx * sum_lx > gain * sum_ll)
        fitted = sum_lx / sum_ll
        scale, gain, best_inverse = np.where(wins, (fitted, fitted * sum_lx, inverse), (scale, gain, best_inverse))
    return scale, best_inverse


def fit_by_stretching(x: Floats, middle: int) -> tuple[Floats, Floats]:
    """Q6_K's search: the scales, and the codes from 0."""
    peak, squares = extreme(x, 0)[0], x * x
    cubes = squares * x

    def sums(inverse: Floats) -> tuple[Floats, Floats]:
        levels = nearest(inverse * x, -middle, middle - 1)
        return total(cubes * levels), total(squares * levels * levels)

    stretches = (0, *range(-9, 0), *range(1, 10))
    scale, inverse = best_scale((-(np.float32(middle) + _TENTH * np.float32(step)) / peak for step in stretches), sums)
    return _unless_negligible(peak, scale, nearest(inverse * x, -middle, middle - 1) + np.float32(middle))


def fit_by_descent(x: Floats, middle: int) -> tuple[Floats, Floats]:
    """Q3_K's search, which moves one level at a time: the scales, and the codes from 0."""
    peak, squares = extreme(x, 0)[0], x * x
    cubes = squares * x
    levels = nearest(np.float32(-middle) / peak * x, -middle, middle - 1)
    sum_lx, sum_ll = total(cubes * levels), total(squares * levels * levels)
    for _ in range(5):
        before = levels.copy()
        for weight, square, cube, level in zip(x, squares, cubes, levels, strict=True):
            rest_lx, rest_ll = sum_lx - cube * level, sum_ll - square * level * level
            moved = nearest(weight * rest_ll / rest_lx, -middle, middle - 1)
            new_lx, new_ll = rest_lx + cube * moved, rest_ll + square * moved * moved
            wins = (rest_lx > 0) & (moved != level) & (new_ll > 0)
            wins &= new_lx * new_lx * sum_ll > sum_lx * sum_lx * new_ll
            for kept, new in ((level, moved), (sum_lx, new_lx), (sum_ll, new_ll)):
                np.copyto(kept, new, where=wins)
        if np.array_equal(before, levels):
            break
    return _unless_negligible(peak, np.where(sum_ll > 0, sum_lx / sum_ll, ZERO), levels + np.float32(middle))


def _unless_negligible(peak: Floats, scale: Floats, codes: Floats) -> tuple[Floats, Floats]:
    is_zero = np.abs(peak) < NEGLIGIBLE
    return np.where(is_zero, ZERO, scale), np.where(is_zero, ZERO, codes)
