"""Types with one scale for each block and evenly spaced levels."""

import numpy as np

from .arithmetic import (
    Bytes,
    Floats,
    columns,
    extreme,
    half,
    largest_magnitudes,
    low_byte,
    pack,
    quotient,
    round_away,
    total,
)
from .search import calibrated, fine_search, fit_affine, fit_by_stretching


def _rounded(weights: Floats, size: int, top: int) -> tuple[Bytes, Floats]:
    """The scales that put each block's largest magnitude at `top`, and the weights in those units."""
    blocks = weights.reshape(-1, size)
    scales = largest_magnitudes(blocks) / np.float32(top)
    return half(scales), round_away(blocks * quotient(1, scales))


def q8_0(weights: Floats) -> Bytes:
    scales, levels = _rounded(weights, 32, 127)
    return np.hstack([scales, low_byte(levels)])


def _nibbles(codes: Bytes, bits: int) -> list[Bytes]:
    fifth_bits = [pack(codes >> 4, 1, 1)] if bits == 5 else []
    return [*fifth_bits, pack(codes, 4, 16)]


def centred(weights: Floats, bits: int) -> Bytes:
    """Q4_0 and Q5_0. The extreme weight takes the lowest level, which has no positive twin."""
    x, middle = columns(weights, 32), 1 << (bits - 1)
    scales = extreme(x) / np.float32(-middle)
    codes = low_byte(x * quotient(1, scales) + np.float32(middle + 0.5)).clip(np.uint8(0), np.uint8(2 * middle - 1))
    return np.hstack([half(scales), *_nibbles(codes.T, bits)])


def offset(weights: Floats, bits: int) -> Bytes:
    """Q4_1 and Q5_1."""
    blocks = weights.reshape(-1, 32)
    # Of 0.0 and -0.0, ggml stores the first.
    lows = np.take_along_axis(blocks, blocks.argmin(axis=1, keepdims=True), axis=1)
    scales = np.abs(blocks.max(axis=1, keepdims=True) - lows) / np.float32((1 << bits) - 1)
    codes = low_byte((blocks - lows) * quotient(1, scales) + np.float32(0.5))
    return np.hstack([half(scales), half(lows), *_nibbles(codes, bits)])


def _calibrated_blocks(rows: Floats, activations: Floats) -> tuple[Floats, Floats]:
    """These four types take the floor of a weight's importance from its whole row, and not from its block."""
    return columns(rows, 32), columns(calibrated(rows, activations, rows.shape[1], 1), 32)


def calibrated_centred(rows: Floats, activations: Floats, bits: int) -> Bytes:
    scales, codes = fit_by_stretching(*_calibrated_blocks(rows, activations), 1 << (bits - 1))
    return np.hstack([half(scales), *_nibbles(codes.astype(np.uint8).T, bits)])


def calibrated_offset(rows: Floats, activations: Floats, bits: int) -> Bytes:
    scales, offsets, codes = fit_affine(*_calibrated_blocks(rows, activations), fine_search((1 << bits) - 1))
    return np.hstack([half(scales), half(-offsets), *_nibbles(codes.astype(np.uint8).T, bits)])


def q1_0(weights: Floats) -> Bytes:
    scales = total(np.abs(columns(weights, 128))) / np.float32(128)
    return np.hstack([half(scales), np.packbits(weights.reshape(-1, 128) >= 0, axis=1, bitorder="little")])


def q2_0(weights: Floats) -> Bytes:
    scales, levels = _rounded(weights, 64, 1)
    return np.hstack([scales, pack(low_byte(levels + np.float32(1)), 2, 1)])


def tq2_0(weights: Floats) -> Bytes:
    scales, levels = _rounded(weights, 256, 1)
    return np.hstack([pack(low_byte(levels) + np.uint8(1), 2, 32), scales])


def tq1_0(weights: Floats) -> Bytes:
    scales, levels = _rounded(weights, 256, 1)
    runs = np.split(low_byte(levels) + np.uint8(1), [160, 240], axis=1)
    return np.hstack([*(_base_3(run, stride) for run, stride in zip(runs, (32, 16, 4), strict=True)), scales])


def _base_3(trits: Bytes, stride: int) -> Bytes:
    """Up to five trits in a byte, as a fraction of 256 that is rounded up."""
    digits = trits.reshape(len(trits), -1, stride)
    numbers = (digits * np.array([81, 27, 9, 3, 1], np.int32)[: digits.shape[1], None]).sum(axis=1)
    packed: Bytes = ((numbers * 256 + 242) // 243).astype(np.uint8)
    return packed
