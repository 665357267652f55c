"""Decode tensor data of any type to float32, as ggml does."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...container import TENSOR_TYPES

_Floats = NDArray[np.float32]
_Blocks = NDArray[np.uint8]

_PLAIN = {"F32": "<f4", "F64": "<f8", "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8"}


def dequantize(data: bytes | memoryview, type_name: str) -> _Floats:
    """The weights in whole little-endian blocks, as a flat array. For F32 it is a view of `data`."""
    # A damaged scale decodes to NaN or infinity, which is for the caller to judge.
    with np.errstate(all="ignore"):
        if type_name == "F16":
            return _f16_values().take(np.frombuffer(data, "<u2"))
        if type_name in _PLAIN:
            return np.frombuffer(data, _PLAIN[type_name]).astype(np.float32, copy=False)
        blocks = np.frombuffer(data, np.uint8).reshape(-1, TENSOR_TYPES[type_name].block_bytes)
        if not len(blocks):
            return np.empty(0, np.float32)
        if type_name in _OWN:
            return _OWN[type_name](blocks).ravel()
        from gguf import GGMLQuantizationType, quants

        weights: _Floats = quants.dequantize(blocks.reshape(1, -1), GGMLQuantizationType[type_name])
        return weights.ravel()


@cache
def _f16_values() -> _Floats:
    """A table is twice as fast as numpy's conversion."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _scales(blocks: _Blocks) -> _Floats:
    return blocks[:, :2].view("<f2").astype(np.float32)


def _q1_0(blocks: _Blocks) -> _Floats:
    scales = _scales(blocks)
    return np.where(np.unpackbits(blocks[:, 2:], axis=1, bitorder="little"), scales, -scales)


def _q2_0(blocks: _Blocks) -> _Floats:
    codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2, dtype=np.uint8)) & 3
    return (codes.reshape(len(blocks), -1).astype(np.float32) - np.float32(1)) * _scales(blocks)


@cache
def _e4m3_values() -> _Floats:
    exponents, fractions = np.divmod(np.arange(128), 8)
    magnitudes = np.ldexp(np.where(exponents, 8.0, 0.0) + fractions, np.maximum(exponents, 1) - 10)
    magnitudes[127] = np.nan
    return np.concatenate([magnitudes, -magnitudes]).astype(np.float32)


# The types that the gguf package lacks, and two that need no more than this.
_OWN: dict[str, Callable[[_Blocks], _Floats]] = {
    "BF16": lambda blocks: (blocks.view("<u2").astype(np.uint32) << 16).view(np.float32),
    "F8_E4M3": lambda blocks: _e4m3_values()[blocks],
    "Q1_0": _q1_0,
    "Q2_0": _q2_0,
    "Q8_0": lambda blocks: blocks[:, 2:].view(np.int8) * _scales(blocks),
    "Q8_1": lambda blocks: blocks[:, 4:].view(np.int8) * _scales(blocks),
    "Q8_K": lambda blocks: blocks[:, 4:260].view(np.int8) * blocks[:, :4].view("<f4"),
}
