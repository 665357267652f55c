"""Q2_K to Q6_K: blocks of 256 weights, in sub-blocks whose scales are themselves quantized."""

import numpy as np

from .arithmetic import (
    NEGLIGIBLE,
    ZERO,
    Bytes,
    Floats,
    as_stored,
    columns,
    extreme,
    half,
    low_byte,
    nearest,
    pack,
    quotient,
    total,
)
from .search import AffineSearch, fit_affine, fit_by_descent, fit_by_stretching

_BLOCK = 256
_SEARCHES = {
    2: AffineSearch(3, -0.5, 16, np.abs),
    4: AffineSearch(15, -1.0, 21, np.square),
    5: AffineSearch(31, -0.5, 16, np.square),
}


def _recode(x: Floats, units: Floats, multiples: Floats | Bytes, searched: Floats, lowest: int, highest: int) -> Bytes:
    """Codes under the scales as they are stored, a row for each block. Under a scale of zero the search's stay."""
    scales = (as_stored(units) * multiples).astype(np.float32).ravel()
    codes = np.where(scales != 0, nearest(x / scales, lowest, highest) - np.float32(lowest), searched)
    return codes.astype(np.uint8).T.reshape(-1, _BLOCK)


def _unsigned_multiples(values: Floats, per_block: int, top: int) -> tuple[Floats, Bytes]:
    """Each block's unit, and its sub-blocks' values as multiples of it. A negative one wraps, as in ggml."""
    rows = values.reshape(-1, per_block)
    largest = np.maximum(rows.max(axis=1, keepdims=True), ZERO) + ZERO
    return largest / np.float32(top), low_byte(nearest(quotient(top, largest) * rows))


def _offsets(units: Floats, multiples: Bytes) -> Floats:
    return (as_stored(units) * multiples.astype(np.float32)).ravel()


def q2_k(weights: Floats) -> Bytes:
    x = columns(weights, 16)
    fitted_scales, fitted_offsets, searched = fit_affine(x, np.abs(x), _SEARCHES[2])
    unit, scales = _unsigned_multiples(fitted_scales, 16, 15)
    offset_unit, offsets = _unsigned_multiples(fitted_offsets, 16, 15)
    both = scales | offsets << np.uint8(4)
    codes = _recode(x + _offsets(offset_unit, both >> np.uint8(4)), unit, both & np.uint8(15), searched, 0, 3)
    return np.hstack([both, pack(codes, 2, 32), half(unit), half(offset_unit)])


def affine(weights: Floats, bits: int) -> Bytes:
    """Q4_K and Q5_K."""
    x, search = columns(weights, 32), _SEARCHES[bits]
    importance = np.sqrt(total(x * x) / np.float32(32)) + np.abs(x)
    fitted_scales, fitted_offsets, searched = fit_affine(x, importance, search)
    unit, scales = _unsigned_multiples(fitted_scales, 8, 63)
    offset_unit, offsets = _unsigned_multiples(fitted_offsets, 8, 63)
    scales, offsets = np.minimum(scales, np.uint8(63)), np.minimum(offsets, np.uint8(63))
    codes = _recode(x + _offsets(offset_unit, offsets), unit, scales, searched, 0, search.top)
    # The first four of each kind have a byte each, whose top two bits complete the nibbles of the last four.
    first, last = np.hstack([scales[:, :4], offsets[:, :4]]), np.hstack([scales[:, 4:], offsets[:, 4:]])
    six_bit_fields = [first | (last >> 4) << 6, pack(last, 4, 4)]
    fifth_bits = [pack(codes >> 4, 1, 32)] if bits == 5 else []
    return np.hstack([half(unit), half(offset_unit), *six_bit_fields, *fifth_bits, pack(codes, 4, 32)])


def q3_k(weights: Floats) -> Bytes:
    x = columns(weights, 16)
    fitted, searched = fit_by_descent(x, 4)
    rows = fitted.reshape(-1, 16)
    inverse = quotient(-32, extreme(rows, 1))
    unit, multiples = quotient(1, inverse), low_byte(nearest(inverse * rows)).view(np.int8).clip(-32, 31)
    codes = _recode(x, unit, multiples.astype(np.float32), searched, -4, 3)
    scales = np.where(inverse != 0, multiples + 32, 0).astype(np.uint8)
    return np.hstack(
        [pack(codes >> 2, 1, 32), pack(codes, 2, 32), pack(scales, 4, 8), pack(scales >> 4, 2, 4), half(unit)]
    )


def q6_k(weights: Floats) -> Bytes:
    x = columns(weights, 16)
    fitted, searched = fit_by_stretching(x, 32)
    rows = fitted.reshape(-1, 16)
    peak = extreme(rows, 1)
    inverse = quotient(-128, peak)
    unit, multiples = quotient(1, inverse), nearest(inverse * rows, highest=127)
    codes = _recode(x, unit, multiples, searched, -32, 31)
    blocks = np.hstack([pack(codes, 4, 64), pack(codes >> 4, 2, 32), low_byte(multiples), half(unit)])
    return np.where(np.abs(peak) < NEGLIGIBLE, np.uint8(0), blocks)
