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
from .search import AffineSearch, calibrated, fine_search, fit_affine, fit_by_descent, fit_by_stretching, fit_unsigned

_BLOCK = 256
_SEARCHES = {
    2: AffineSearch(3, -0.5, 16, np.abs),
    4: AffineSearch(15, -1.0, 21),
    5: AffineSearch(31, -0.5, 16),
}


def _recode(x: Floats, units: Floats, multiples: Floats | Bytes, searched: Floats, lowest: int, highest: int) -> Bytes:
    """Codes under the scales as they are stored, a row for each block. Under a scale of zero the search's stay."""
    scales = (as_stored(units) * multiples).astype(np.float32).ravel()
    codes, unscaled = nearest(x / scales, lowest, highest) - np.float32(lowest), np.flatnonzero(scales == 0)
    codes[:, unscaled] = searched[:, unscaled]
    return codes.astype(np.uint8).T.reshape(-1, _BLOCK)


def _unsigned_multiples(values: Floats, per_block: int, top: int) -> tuple[Floats, Bytes]:
    """Each block's unit, and its sub-blocks' values as multiples of it. A negative one wraps, as in ggml."""
    rows = values.reshape(-1, per_block)
    largest = np.maximum(rows.max(axis=1, keepdims=True), ZERO) + ZERO
    return largest / np.float32(top), low_byte(nearest(quotient(top, largest) * rows))


def _offsets(units: Floats, multiples: Bytes) -> Floats:
    return (as_stored(units) * multiples.astype(np.float32)).ravel()


def _fitted_multiples(values: Floats, importance: Floats, per_block: int, top: int) -> tuple[Floats, Bytes]:
    """The same, with the least error when each sub-block counts for the sum of its weights' importance."""
    unit, multiples = fit_unsigned(columns(values, per_block), columns(total(importance), per_block), top)
    return unit[:, None], np.ascontiguousarray(multiples.astype(np.uint8).T)


def q2_k(weights: Floats, activations: Floats | None = None) -> Bytes:
    x = columns(weights, 16)
    if activations is None:
        *fitted, searched = fit_affine(x, np.abs(x), _SEARCHES[2])
        stored = [_unsigned_multiples(each, 16, 15) for each in fitted]
    else:
        importance = columns(calibrated(weights, activations, _BLOCK, 1), 16)
        *fitted, searched = fit_affine(x, importance, fine_search(3))
        stored = [_fitted_multiples(each, importance, 16, 15) for each in fitted]
    (unit, scales), (offset_unit, offsets) = stored
    both = scales | offsets << np.uint8(4)
    codes = _recode(x + _offsets(offset_unit, both >> np.uint8(4)), unit, both & np.uint8(15), searched, 0, 3)
    return np.hstack([both, pack(codes, 2, 32), half(unit), half(offset_unit)])


def affine(weights: Floats, activations: Floats | None = None, *, bits: int) -> Bytes:
    """Q4_K and Q5_K."""
    x, top = columns(weights, 32), (1 << bits) - 1
    if activations is None:
        *fitted, searched = fit_affine(x, np.sqrt(total(x * x) / np.float32(32)) + np.abs(x), _SEARCHES[bits])
        stored = [_unsigned_multiples(each, 8, 63) for each in fitted]
    else:
        importance = columns(calibrated(weights, activations, _BLOCK, 2), 32)
        *fitted, searched = fit_affine(x, importance, fine_search(top))
        stored = [_fitted_multiples(each, importance, 8, 63) for each in fitted]
    (unit, scales), (offset_unit, offsets) = stored
    # Calibrated Q4_K alone lets a multiple that wrapped spill into the field beside it.
    if activations is None or bits == 5:
        scales, offsets = np.minimum(scales, np.uint8(63)), np.minimum(offsets, np.uint8(63))
    six_bit_fields, scales, offsets = _six_bit_fields(scales, offsets)
    codes = _recode(x + _offsets(offset_unit, offsets), unit, scales, searched, 0, top)
    fifth_bits = [pack(codes >> 4, 1, 32)] if bits == 5 else []
    return np.hstack([half(unit), half(offset_unit), six_bit_fields, *fifth_bits, pack(codes, 4, 32)])


def _six_bit_fields(scales: Bytes, offsets: Bytes) -> tuple[Bytes, Bytes, Bytes]:
    """Each block's twelve bytes, and the scales and offsets that they read back as."""
    # The first four of each kind have a byte each, whose top two bits complete the nibbles of the last four.
    first, last = np.hstack([scales[:, :4], offsets[:, :4]]), np.hstack([scales[:, 4:], offsets[:, 4:]])
    shared = first | (last >> 4) << 6
    first, last = (shared & 63).astype(np.uint8), (last & 15 | (shared >> 6) << 4).astype(np.uint8)
    fields = np.hstack([shared, pack(last, 4, 4)])
    return fields, np.hstack([first[:, :4], last[:, :4]]), np.hstack([first[:, 4:], last[:, 4:]])


def q3_k(weights: Floats, activations: Floats | None = None) -> Bytes:
    x = columns(weights, 16)
    if activations is None:
        fitted, searched = fit_by_descent(x, 4)
        rows = fitted.reshape(-1, 16)
        inverse = quotient(-32, extreme(rows.T)[:, None])
        unit, multiples = quotient(1, inverse), low_byte(nearest(inverse * rows)).view(np.int8).clip(-32, 31)
        scales = np.where(inverse != 0, multiples + 32, 0).astype(np.uint8)
    else:
        importance = columns(calibrated(weights, activations, _BLOCK, 2), 16)
        fitted, searched = fit_by_stretching(x, importance, 4)
        units, scale_codes = fit_by_stretching(columns(fitted, 16), columns(total(importance), 16), 32)
        unit, scales = units[:, None], scale_codes.astype(np.uint8).T
    codes = _recode(x, unit, scales.astype(np.float32) - np.float32(32), searched, -4, 3)
    return np.hstack(
        [pack(codes >> 2, 1, 32), pack(codes, 2, 32), pack(scales, 4, 8), pack(scales >> 4, 2, 4), half(unit)]
    )


def q6_k(weights: Floats, activations: Floats | None = None) -> Bytes:
    x = columns(weights, 16)
    fitted, searched = fit_by_stretching(x, x * x if activations is None else columns(activations, 16), 32)
    rows = fitted.reshape(-1, 16)
    peak = extreme(rows.T)[:, None]
    inverse = quotient(-128, peak)
    unit, multiples = quotient(1, inverse), nearest(inverse * rows, highest=127)
    codes = _recode(x, unit, multiples, searched, -32, 31)
    blocks = np.hstack([pack(codes, 4, 64), pack(codes >> 4, 2, 32), low_byte(multiples), half(unit)])
    return np.where(np.abs(peak) < NEGLIGIBLE, np.uint8(0), blocks)
