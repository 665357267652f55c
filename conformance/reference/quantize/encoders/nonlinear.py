"""Four-bit types whose levels come from a table: IQ4_NL, IQ4_XS and MXFP4."""

import numpy as np
from numpy.typing import NDArray

from .arithmetic import NEGLIGIBLE, ONE, ZERO, Bytes, Floats, columns, extreme, half, nearest, pack, quotient, total
from .search import best_scale, calibrated

_IQ4_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32)
# The midpoints between levels are multiples of a half, so the half that a value lies in decides its code.
_CODE_BY_HALF = np.searchsorted(_IQ4_LEVELS[:-1] + _IQ4_LEVELS[1:], np.arange(-256, 256), "right").astype(np.uint8)
_LEVEL_BY_HALF = _IQ4_LEVELS[_CODE_BY_HALF]

_FP4_LEVELS = np.array([0, 1, 2, 3, 4, 6, 8, 12], np.float32)


def _halves(values: Floats) -> NDArray[np.intp]:
    # fmin sends NaN to the top level, where ggml's comparisons leave it.
    halves: NDArray[np.intp] = np.floor(np.maximum(np.fmin(values + values, 255), -256)).astype(np.intp)
    halves += 256
    return halves


def _iq4_scales(x: Floats, importance: Floats) -> Floats:
    peak, lowest = extreme(x), _IQ4_LEVELS[0]

    def sums(inverse: Floats) -> tuple[Floats, Floats]:
        levels = _LEVEL_BY_HALF.take(_halves(inverse * x))
        weighted = importance * levels
        return total(weighted * x), total(weighted * levels)

    inverses = [ONE / (-peak / lowest), *((np.float32(step) + lowest) / peak for step in range(-7, 8))]
    return np.where(np.abs(peak) < NEGLIGIBLE, ZERO, best_scale(inverses, sums)[0])


def _iq4_codes(x: Floats, scales: Floats) -> Bytes:
    return pack(_CODE_BY_HALF.take(_halves(quotient(1, scales.ravel()) * x)).T, 4, 16)


def _iq4_sub_blocks(weights: Floats, activations: Floats | None, block: int) -> tuple[Floats, Floats]:
    """The weights as columns, and their scales."""
    x = columns(weights, 32)
    return x, _iq4_scales(x, x * x if activations is None else columns(calibrated(weights, activations, block, 2), 32))


def iq4_nl(weights: Floats, activations: Floats | None = None) -> Bytes:
    x, scales = _iq4_sub_blocks(weights, activations, 32)
    return np.hstack([half(scales), _iq4_codes(x, scales)])


def iq4_xs(weights: Floats, activations: Floats | None = None) -> Bytes:
    x, fitted = _iq4_sub_blocks(weights, activations, 256)
    rows = fitted.reshape(-1, 8)
    unit = -extreme(rows.T)[:, None] / np.float32(32)
    multiples = nearest(quotient(1, unit) * rows, -32, 31)
    scales, codes = (multiples + 32).astype(np.uint8), _iq4_codes(x, unit * multiples)
    return np.hstack([half(unit), pack(scales >> 4, 2, 1), pack(scales, 4, 1), codes.reshape(len(rows), -1)])


def mxfp4(weights: Floats) -> Bytes:
    blocks = weights.reshape(-1, 32)
    magnitudes = np.abs(blocks)
    peaks = magnitudes.max(axis=1, keepdims=True)
    # Just below a power of two, C's float32 logarithm rounds up to a whole number.
    logarithms = np.log2(peaks.astype(np.float64)).astype(np.float32)
    exponents = np.where(peaks > 0, np.floor(logarithms) + 125, 0).astype(np.int32).astype(np.uint8)
    scales = np.ldexp(ONE, exponents.astype(np.int32) - 128)
    codes, least = np.zeros(blocks.shape, np.uint8), magnitudes
    for code, level in enumerate(_FP4_LEVELS[1:], 1):
        errors = np.abs(level * scales - magnitudes)
        codes = np.maximum(codes, (errors < least) * np.uint8(code))
        least = np.minimum(errors, least)
    signs = ((blocks < 0) & (codes > 0)) * np.uint8(8)
    return np.hstack([exponents, pack(codes | signs, 4, 16)])
