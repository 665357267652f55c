"""IQ1_S and IQ1_M, whose groups are grid points of -1, 0 and 1, all shifted up or down by an eighth.

Sorted, a sub-block's weights fall into three runs, one for each level. The search tries every two places to cut them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from .arithmetic import ONE, ZERO, Bytes, Floats, columns, half, little_endian, odd_multiples, pack, total, words
from .grids import Indices, grid_of
from .search import Sums, best_fit, calibrated

_BLOCK = 256
_GROUP = 8
_UP, _DOWN = np.float32(0.125), np.float32(-0.125)


def _cuts(size: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(size + 1), 2))


def _running(terms: Floats) -> Floats:
    """Row `n` is the sum of the first `n` terms."""
    return np.cumsum(np.vstack([np.zeros_like(terms[:1]), terms]), axis=0)


def _one_shift(products: Floats, importance: Floats, order: Indices) -> Iterator[Sums]:
    xs, ws = _running(products), _running(importance)
    for first, second in _cuts(len(order)):
        x_low, x_middle, x_high = xs[first], xs[second] - xs[first], xs[-1] - xs[second]
        w_low, w_middle, w_high = ws[first], ws[second] - ws[first], ws[-1] - ws[second]
        for shift in (_UP, _DOWN):
            low, high = shift - ONE, shift + ONE
            yield (
                x_low * low + x_middle * shift + x_high * high,
                w_low * low * low + w_middle * shift * shift + w_high * high * high,
            )


def _shift_for_each_group(products: Floats, importance: Floats, order: Indices) -> Iterator[Sums]:
    members = (order < _GROUP, order >= _GROUP)
    running = [[_running(np.where(is_member, each, ZERO)) for each in (products, importance)] for is_member in members]

    def group_sums(xs: Floats, ws: Floats, first: int, second: int, shift: np.float32) -> Sums:
        """As if all had the top level, less what the weights before each cut lose by a step down."""
        low, high = shift - ONE, shift + ONE
        return (
            xs[-1] * high - (xs[first] + xs[second]),
            ws[-1] * high * high + ws[first] * (low * low - shift * shift) + ws[second] * (shift * shift - high * high),
        )

    for first, second in _cuts(len(order)):
        left, right = ([group_sums(xs, ws, first, second, shift) for shift in (_UP, _DOWN)] for xs, ws in running)
        yield from (
            (left_lx + right_lx, left_ll + right_ll) for left_lx, left_ll in left for right_lx, right_ll in right
        )


@dataclass(frozen=True)
class _Search:
    # From the sorted terms and their order, the sums for each pair of cuts and, within that, for each row of `shifts`.
    candidates: Callable[[Floats, Floats, Indices], Iterator[Sums]]
    # Each row has a shift for each group of a sub-block.
    shifts: Floats
    # A sub-block whose peak is below this gets no scale.
    negligible: float


_IQ1_S = _Search(_one_shift, np.array([[_UP] * 4, [_DOWN] * 4]), 1e-12)
_IQ1_M = _Search(_shift_for_each_group, np.array([[_UP, _UP], [_UP, _DOWN], [_DOWN, _UP], [_DOWN, _DOWN]]), 1e-7)


def _ascending(x: Floats) -> Indices:
    """ggml calls `qsort`, which may put equal weights in any order. glibc's is a merge sort, and keeps theirs."""
    return np.argsort(x, axis=0, kind="stable")


def _fit(x: Floats, importance: Floats, search: _Search) -> tuple[Floats, Indices, Floats]:
    """Each sub-block's scale; and its groups' indices and shifts, with a row for each group."""
    grid, order, peak = grid_of("IQ1_S"), _ascending(x), np.abs(x).max(axis=0)
    products, shares = (np.take_along_axis(each, order, axis=0) for each in (importance * x, importance))
    lowest = np.full_like(peak, np.finfo(np.float32).min)
    scale, winner = best_fit(search.candidates(products, shares, order), peak, lowest)
    cuts, shifting = np.divmod(winner, len(search.shifts))
    (first, second), ranks = np.array(_cuts(len(x)))[cuts].T, np.argsort(order, axis=0)
    levels, shifts = (ranks >= first).astype(np.float32) + (ranks >= second), search.shifts[shifting].T
    # Scales are stored without a sign.
    levels, shifts, scale = np.where(scale < 0, 2 - levels, levels), np.where(scale < 0, -shifts, shifts), np.abs(scale)

    scales = np.tile(scale, len(shifts))
    snapped = grid.snap(grid.groups(levels), grid.groups(x), grid.groups(importance), scales, shifts.ravel())
    indices, was_off = snapped[0].reshape(shifts.shape), snapped[1].reshape(shifts.shape)
    sum_lx, sum_ll = _sums(x, importance, _values(indices, shifts))
    scale = np.where(was_off.any(axis=0) & (sum_lx > 0) & (sum_ll > 0), sum_lx / sum_ll, scale)
    is_zero = (peak < np.float32(search.negligible)) | (winner < 0)
    return np.where(is_zero, ZERO, scale), np.where(is_zero, 0, indices), np.where(is_zero, _UP, shifts)


def _values(indices: Indices, shifts: Floats) -> Floats:
    values: Floats = grid_of("IQ1_S").values(indices) + np.repeat(shifts, _GROUP, axis=0)
    return np.ascontiguousarray(values)


def _sums(x: Floats, importance: Floats, values: Floats) -> Sums:
    weighted = importance * values
    return total(weighted * x), total(weighted * values)


def _has_scale(scales: Floats) -> NDArray[np.bool_]:
    has_scale: NDArray[np.bool_] = (scales != 0).any(axis=1, keepdims=True)
    return has_scale


def iq1_s(weights: Floats, activations: Floats) -> Bytes:
    importance, count = calibrated(weights, activations, _BLOCK, 2), weights.size // _BLOCK
    fitted, indices, shifts = _fit(columns(weights, 32), columns(importance, 32), _IQ1_S)
    rows, indices = fitted.reshape(count, -1), indices.T.reshape(count, -1)
    unit, scales = odd_multiples(rows, 7)
    is_down = (shifts[0] < 0).reshape(count, -1) & _has_scale(rows)
    high = words(indices >> 8, 3, 4) | scales.astype(np.uint32) << 12 | is_down.astype(np.uint32) << 15
    return np.hstack([half(unit * np.float32(1.125)), indices.astype(np.uint8), little_endian(high, 2)])


def iq1_m(weights: Floats, activations: Floats | None = None) -> Bytes:
    importance = weights * weights if activations is None else calibrated(weights, activations, _BLOCK, 2)
    fitted, indices, shifts = _fit(columns(weights, 16), columns(importance, 16), _IQ1_M)
    rows = fitted.reshape(-1, 16)
    unit, scales = odd_multiples(rows, 7)
    # The unit is fitted once more, to the whole block as it will be stored.
    values = _values(indices, shifts) * (2 * scales.ravel() + 1).astype(np.float32)
    sum_lx, sum_ll = _sums(*(columns(each, _BLOCK) for each in (weights, importance, values.T)))
    unit = np.where(_has_scale(rows) & (sum_ll > 0)[:, None], (sum_lx / sum_ll)[:, None], unit)
    indices, is_down = indices.T.reshape(len(rows), -1), (shifts < 0).T.reshape(len(rows), -1) & _has_scale(rows)
    high = pack((indices >> 8 | is_down.astype(np.intp) << 3).astype(np.uint8), 4, 1)
    # The unit's four nibbles are the tops of the four words of scales.
    nibbles = half(unit * np.float32(1.1125)).view("<u2") >> np.arange(0, 16, 4, dtype=np.uint32) & 15
    return np.hstack([indices.astype(np.uint8), high, little_endian(words(scales, 3, 4) | nibbles << 12, 2)])
