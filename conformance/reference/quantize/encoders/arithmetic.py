"""C's float32 arithmetic and bit packing, on many blocks at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

ZERO = np.float32(0)
ONE = np.float32(1)
# A group whose largest weight is below this counts as all zeros.
NEGLIGIBLE = np.float32(1e-15)

# Adding 1.5 * 2**23 rounds to an integer, and leaves it in the mantissa with a bias.
_ROUNDER = np.float32(3 << 22)
WRAPS_AT = _BIAS = 1 << 22
_ROUNDER_EXPONENT = 0x4B000000


def columns(weights: Floats, size: int) -> Floats:
    """One column for each group of `size` weights, the layout that `total` needs."""
    return np.ascontiguousarray(weights.reshape(-1, size).T)


def total(terms: Floats) -> Floats:
    """Each column's sum, added from top to bottom. numpy would sum a lone column pairwise."""
    sums: Floats = terms.sum(axis=0) if terms.shape[1] > 1 else terms.cumsum(axis=0)[-1]
    return sums


def largest_magnitudes(blocks: Floats) -> Floats:
    """Each row's, as a column. Magnitudes sort as their bits do, and `max` along short rows is three times slower."""
    flat = np.abs(blocks).reshape(-1).view(np.int32)
    return np.maximum.reduceat(flat, np.arange(0, flat.size, blocks.shape[1])).view(np.float32)[:, None]


def extreme(x: Floats) -> Floats:
    """Each column's first value of the largest magnitude, with its sign."""
    high, low = x.max(axis=0), x.min(axis=0)
    lead = high + low
    peaks: Floats = np.copysign(np.maximum(high, -low), lead)
    # `argmax` is ten times slower, so it settles only the ties and NaNs.
    unsettled = np.flatnonzero(~(np.abs(lead) > 0))
    peaks[unsettled] = x[np.abs(x[:, unsettled]).argmax(axis=0), unsettled]
    # Adding zero turns -0.0 into 0.0, the extreme that ggml finds in a block of zeros.
    return peaks + ZERO


def odd_multiples(scales: Floats, top: int) -> tuple[Floats, Bytes]:
    """Each row's unit, as a column, and its scales as codes up to `top`. The code `n` stands for `2n + 1` units."""
    unit = (scales.max(axis=1, keepdims=True) + ZERO) / np.float32(2 * top + 1)
    return unit, odd_codes(ONE / unit * scales, top).astype(np.uint8)


def odd_codes(values: Floats, top: int) -> Floats:
    """The `n` up to `top` for which `2n + 1` is nearest."""
    return nearest(np.float32(0.5) * (values - ONE), 0, top)


def quotient(numerator: Floats | float, denominators: Floats) -> Floats:
    """Zero where the denominator is. ggml multiplies by such an inverse; dividing by the scale gives other codes."""
    return np.where(denominators != 0, numerator / denominators, ZERO)


def nearest(values: Floats, lowest: int = -_BIAS, highest: int = _BIAS) -> Floats:
    """ggml's `nearest_int`, clamped. Ties go to even, and huge values wrap as they do there. Overwrites `values`."""
    values += _ROUNDER
    bits = values.view(np.int32)
    bits &= 2 * _BIAS - 1
    bits.clip(np.int32(lowest + _BIAS), np.int32(highest + _BIAS), out=bits)
    bits |= _ROUNDER_EXPONENT
    values -= _ROUNDER
    return values


def nearest_small(values: Floats, lowest: int, highest: int) -> Floats:
    """`nearest` in half the time, for magnitudes below `WRAPS_AT`. Overwrites `values`."""
    return np.rint(values.clip(np.float32(lowest), np.float32(highest), out=values), out=values)


def round_away(values: Floats) -> Floats:
    """Halves round away from zero. Adding 0.5 first would itself round, so double the exact remainder."""
    whole = np.trunc(values)
    rounded: Floats = whole + np.trunc((values - whole) * np.float32(2))
    return rounded


def low_byte(values: Floats) -> Bytes:
    """C's cast on x86: truncate and wrap. The inverse of a denormal scale is infinite, and then the cast gives 0."""
    is_finite = np.isfinite(values)
    return (values if is_finite.all() else np.where(is_finite, values, ZERO)).astype(np.int32).astype(np.uint8)


def as_stored(scales: Floats) -> Floats:
    return scales.astype(np.float16).astype(np.float32)


def half(scales: Floats) -> Bytes:
    return scales.astype("<f2").reshape(-1, 1).view(np.uint8)


def words(fields: NDArray[Any], bits: int, count: int) -> NDArray[np.uint32]:
    """Each run of `count` fields in a row as one number, with the first in the lowest `bits`."""
    runs = fields.astype(np.uint32).reshape(len(fields), -1, count)
    joined: NDArray[np.uint32] = np.bitwise_or.reduce(runs << np.arange(0, bits * count, bits, dtype=np.uint32), axis=2)
    return joined


def little_endian(numbers: NDArray[Any], width: int) -> Bytes:
    return np.ascontiguousarray(numbers, f"<u{width}").view(np.uint8)


def pack(codes: NDArray[Any], bits: int, stride: int) -> Bytes:
    """Pack the low `bits` of each row's codes. Codes that share a byte are `stride` apart, the first lowest."""
    fields = codes.reshape(len(codes), -1, 8 // bits, stride) & np.uint8((1 << bits) - 1)
    packed: Bytes = fields[:, :, 0]
    for place in range(1, 8 // bits):
        packed = packed | fields[:, :, place] * np.uint8(1 << place * bits)
    return packed.reshape(len(codes), -1)
