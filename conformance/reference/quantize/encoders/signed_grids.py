"""The IQ2 and IQ3 types, which store signs, and take each group's magnitudes from a grid."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .arithmetic import (
    NEGLIGIBLE,
    ONE,
    ZERO,
    Bytes,
    Floats,
    columns,
    half,
    little_endian,
    odd_codes,
    odd_multiples,
    pack,
    total,
    words,
)
from .grids import Indices, grid_of
from .search import Sums, best_fit, calibrated, fit_unsigned, spread

_BLOCK = 256


@dataclass(frozen=True, kw_only=True)
class _Search:
    grid: str
    sub_block: int
    # The peak is put at the top level, and at this many strides to either side of it.
    reach: int
    stride: float
    # A sub-block whose peak is below this is stored as zeros.
    negligible: float
    # Whether each eighth sign is left out, and implied by an even number of minuses.
    has_parity: bool
    # What is snapped again under the best scale: whatever had levels off the grid, or everything.
    again: Literal["groups", "sub-blocks", "everything"] = "groups"
    # Whether the peak comes from a fit without the grid, and is not the largest magnitude.
    fits_peak: bool = False


_IQ2_XXS = _Search(
    grid="IQ2_XXS",
    sub_block=32,
    reach=6,
    stride=0.1,
    negligible=float(NEGLIGIBLE),
    has_parity=True,
    again="everything",
    fits_peak=True,
)
_IQ2_XS = _Search(grid="IQ2_XS", sub_block=16, reach=9, stride=0.1, negligible=float(NEGLIGIBLE), has_parity=True)
_IQ2_S = _Search(grid="IQ2_S", sub_block=16, reach=9, stride=0.1, negligible=1e-8, has_parity=False)
_IQ3_XXS = _Search(grid="IQ3_XXS", sub_block=32, reach=15, stride=0.2, negligible=1e-8, has_parity=True)
_IQ3_S = _Search(grid="IQ3_S", sub_block=32, reach=9, stride=0.2, negligible=0, has_parity=False, again="sub-blocks")


@dataclass(frozen=True)
class _Blocks:
    """One row for each block."""

    unit: Floats
    scales: Bytes
    indices: Indices
    # One byte for eight weights.
    signs: Bytes
    # Of each sub-block.
    is_zero: NDArray[np.bool_]
    # As a column. The unit can underflow where this is true.
    has_scale: NDArray[np.bool_]


def _minuses(weights: Floats, importance: Floats, has_parity: bool) -> NDArray[np.bool_]:
    """In rows of eight. To make their number even, the weight that matters least gets the wrong sign."""
    eights = weights.reshape(-1, 8)
    minuses = eights < 0
    if has_parity:
        cheapest = (importance.reshape(-1, 8) * eights * eights).argmin(axis=1)
        minuses[np.arange(len(eights)), cheapest] ^= np.logical_xor.reduce(minuses, axis=1)
    return minuses


def _fit(x: Floats, importance: Floats, peak: Floats, start: Floats, search: _Search) -> tuple[Floats, Indices]:
    """Each sub-block's scale, `start` unless a better is found, and a row of indices for each of its groups."""
    grid, weighted = grid_of(search.grid), importance * x
    per_sub_block = search.sub_block // grid.width
    groups, group_importance = grid.groups(x), grid.groups(np.sqrt(importance))

    def snap(inverse: Floats, scale: Floats) -> tuple[Indices, NDArray[np.bool_]]:
        levels = odd_codes(np.tile(inverse, per_sub_block) * groups, grid.top)
        indices, was_off = grid.snap(levels, groups, group_importance, np.tile(scale, per_sub_block))
        return indices.reshape(per_sub_block, -1), was_off.reshape(per_sub_block, -1)

    def sums(indices: Indices) -> Sums:
        values = grid.values(indices)
        return total(weighted * values), total(importance * values * values)

    steps = np.arange(-search.reach, search.reach + 1, dtype=np.float32)[:, None]
    inverses = (np.float32(2 * grid.top + 1) + steps * np.float32(search.stride)) / peak
    tried, tried_off = zip(*(snap(inverse, ONE / inverse) for inverse in inverses), strict=True)
    scale, winner = best_fit(map(sums, tried), start, np.zeros_like(start))
    won = (winner, slice(None), np.arange(len(winner)))
    indices = np.where(winner >= 0, np.stack(tried)[won].T, 0)
    again = np.where(winner >= 0, np.stack(tried_off)[won].T, search.again != "groups")
    if search.again != "groups":
        again[:] = again.any(axis=0) | (search.again == "everything")
    again &= scale > 0
    indices = np.where(again, snap(ONE / scale, scale)[0], indices)
    sum_lx, sum_ll = sums(indices)
    return np.where(again.any(axis=0) & (sum_ll > 0), sum_lx / sum_ll, scale), indices


def _encode(weights: Floats, importance: Floats, search: _Search) -> _Blocks:
    minuses, top = _minuses(weights, importance, search.has_parity), grid_of(search.grid).top
    eights = weights.reshape(-1, 8)
    x, importance = (columns(each, search.sub_block) for each in (np.where(minuses, -eights, eights), importance))
    peak = x.max(axis=0)
    start, is_zero = peak / np.float32(2 * top + 1), peak < np.float32(search.negligible)
    if search.fits_peak:
        start = fit_unsigned(x, importance, top + 2)[0]
        peak = start * np.float32(top + 1)
    is_zero |= peak <= 0
    scale, indices = _fit(x, importance, peak, start, search)
    # Scales are stored without a sign.
    minuses = minuses.reshape(-1, search.sub_block) ^ (scale < 0)[:, None]
    signs = np.packbits(minuses & ~is_zero[:, None], axis=1, bitorder="little")
    count = weights.size // _BLOCK
    scales = np.where(is_zero, ZERO, np.abs(scale)).reshape(count, -1)
    return _Blocks(
        *odd_multiples(scales, 15),
        np.where(is_zero, 0, indices).T.reshape(count, -1),
        signs.reshape(count, -1) & np.uint8(127 if search.has_parity else 255),
        is_zero.reshape(count, -1),
        (scales != 0).any(axis=1, keepdims=True),
    )


def _importance(weights: Floats, activations: Floats | None) -> Floats:
    return weights * weights if activations is None else calibrated(weights, activations, _BLOCK, 2)


def _signs_and_scales(blocks: _Blocks) -> Bytes:
    return little_endian(words(blocks.signs, 7, 4) | blocks.scales.astype(np.uint32) << 28, 4)


def _unless_unscaled(blocks: _Blocks, fields: list[Bytes]) -> Bytes:
    """The types with parity clear a block that has no scale."""
    return np.where(blocks.has_scale, np.hstack(fields), np.uint8(0))


def iq2_xxs(weights: Floats, activations: Floats) -> Bytes:
    blocks = _encode(weights, calibrated(weights, activations, _BLOCK, 1), _IQ2_XXS)
    sub_blocks = np.hstack(
        [each.reshape(-1, 4) for each in (blocks.indices.astype(np.uint8), _signs_and_scales(blocks))]
    )
    return _unless_unscaled(blocks, [half(blocks.unit), sub_blocks.reshape(len(blocks.unit), -1)])


def iq2_xs(weights: Floats, activations: Floats) -> Bytes:
    blocks = _encode(weights, calibrated(weights, activations, _BLOCK, 1), _IQ2_XS)
    groups = little_endian(blocks.indices | blocks.signs.astype(np.intp) << 9, 2)
    return _unless_unscaled(blocks, [half(blocks.unit), groups, pack(blocks.scales, 4, 1)])


def iq2_s(weights: Floats, activations: Floats | None = None) -> Bytes:
    if activations is None:
        importance = np.float32(0.25) * spread(weights, _BLOCK, 2) + np.square(weights.reshape(-1, _BLOCK))
    else:
        importance = calibrated(weights, activations, _BLOCK, 2)
    blocks = _encode(weights, importance, _IQ2_S)
    low, high = blocks.indices.astype(np.uint8), (blocks.indices >> 8).astype(np.uint8)
    unit = half(blocks.unit * np.float32(0.9875))
    return np.hstack([unit, low, blocks.signs, pack(high, 2, 1), pack(blocks.scales, 4, 1)])


def iq3_xxs(weights: Floats, activations: Floats | None = None) -> Bytes:
    blocks = _encode(weights, _importance(weights, activations), _IQ3_XXS)
    unit = half(blocks.unit * np.float32(1.0125))
    return _unless_unscaled(blocks, [unit, blocks.indices.astype(np.uint8), _signs_and_scales(blocks)])


def iq3_s(weights: Floats, activations: Floats | None = None) -> Bytes:
    blocks = _encode(weights, _importance(weights, activations), _IQ3_S)
    # ggml leaves no room for the low index bytes and the signs of a sub-block of zeros, so later ones move up.
    order = np.argsort(blocks.is_zero, axis=1, kind="stable")[..., None]
    low, signs = (
        np.take_along_axis(each.reshape(len(order), 8, -1), order, axis=1).reshape(each.shape)
        for each in (blocks.indices.astype(np.uint8), blocks.signs)
    )
    high = pack((blocks.indices >> 8).astype(np.uint8), 1, 1)
    return np.hstack([half(blocks.unit * np.float32(1.033)), low, high, signs, pack(blocks.scales, 4, 1)])
