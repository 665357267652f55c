"""Encode float32 weights as ggml does."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def _blocks(scales: Floats, codes: NDArray[np.uint8]) -> bytes:
    return np.hstack([scales.astype("<f2").view(np.uint8), codes]).tobytes()


def _inverse(scales: Floats) -> Floats:
    """ggml multiplies by the rounded inverse of the scale; dividing by the scale gives other codes."""
    inverse: Floats = np.divide(np.float32(1), scales, out=np.zeros_like(scales), where=scales != 0)
    return inverse


def _q8_0(weights: Floats) -> bytes:
    blocks = weights.reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / np.float32(127)
    scaled = blocks * _inverse(scales)
    # Halves round away from zero. Adding 0.5 first would itself round, so double the exact remainder.
    whole = np.trunc(scaled)
    codes = whole + np.trunc((scaled - whole) * np.float32(2))
    return _blocks(scales, codes.astype(np.int8).view(np.uint8))


def _q4_0(weights: Floats) -> bytes:
    blocks = weights.reshape(-1, 32)
    extremes = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1)
    # Adding zero turns -0.0 into 0.0, the extreme that ggml finds in a block of zeros.
    scales = (extremes + np.float32(0)) / np.float32(-8)
    codes = np.minimum((blocks * _inverse(scales) + np.float32(8.5)).astype(np.uint8), np.uint8(15))
    return _blocks(scales, codes[:, :16] | (codes[:, 16:] << np.uint8(4)))


def _bf16(weights: Floats) -> bytes:
    bits = np.ascontiguousarray(weights, np.float32).view(np.uint32)
    # Ties go to even. A NaN is made quiet instead, since rounding could turn it into infinity.
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(weights), (bits >> 16) | 64, rounded).astype("<u2").tobytes()


ENCODERS: dict[str, Callable[[Floats], bytes]] = {
    "F32": lambda weights: weights.astype("<f4", copy=False).tobytes(),
    "F16": lambda weights: weights.astype("<f2").tobytes(),
    "BF16": _bf16,
    "Q8_0": _q8_0,
    "Q4_0": _q4_0,
}
