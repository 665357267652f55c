"""Decode tensor data of any type to float32, as ggml does."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...container import TENSOR_TYPES
from ..floats import DECODERS, Floats

_Blocks = NDArray[np.uint8]

_INTEGERS = {"I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8"}


def dequantize(data: bytes | memoryview, type_name: str) -> Floats:
    """The weights in whole little-endian blocks, as a flat array. For F32 it is a view of `data`."""
    # A damaged scale decodes to NaN or infinity, which is for the caller to judge.
    with np.errstate(all="ignore"):
        if type_name in DECODERS:
            return DECODERS[type_name](data)
        if type_name in _INTEGERS:
            return np.frombuffer(data, _INTEGERS[type_name]).astype(np.float32)
        blocks = np.frombuffer(data, np.uint8).reshape(-1, TENSOR_TYPES[type_name].block_bytes)
        if not len(blocks):
            return np.empty(0, np.float32)
        if type_name in _OWN:
            return _OWN[type_name](blocks).ravel()
        from gguf import GGMLQuantizationType, quants

        weights: Floats = quants.dequantize(blocks.reshape(1, -1), GGMLQuantizationType[type_name])
        return weights.ravel()


def _scales(blocks: _Blocks) -> Floats:
    return blocks[:, :2].view("<f2").astype(np.float32)


def _q1_0(blocks: _Blocks) -> Floats:
    scales = _scales(blocks)
    return np.where(np.unpackbits(blocks[:, 2:], axis=1, bitorder="little"), scales, -scales)


def _q2_0(blocks: _Blocks) -> Floats:
    codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2, dtype=np.uint8)) & 3
    return (codes.reshape(len(blocks), -1).astype(np.float32) - np.float32(1)) * _scales(blocks)


# The types that the gguf package lacks, and Q8_0, which needs no more than this.
_OWN: dict[str, Callable[[_Blocks], Floats]] = {
    "Q1_0": _q1_0,
    "Q2_0": _q2_0,
    "Q8_0": lambda blocks: blocks[:, 2:].view(np.int8) * _scales(blocks),
    "Q8_1": lambda blocks: blocks[:, 4:].view(np.int8) * _scales(blocks),
    "Q8_K": lambda blocks: blocks[:, 4:260].view(np.int8) * blocks[:, :4].view("<f4"),
}
