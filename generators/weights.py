"""Weights that are the same on every machine and numpy version.

They are drawn from SHAKE-128 and shaped by single float32 operations, which IEEE 754 fixes exactly.
"""

import hashlib
import math

import numpy as np

from gguf_conformance.architectures import Fill, Indices, Slot
from gguf_conformance.container import TENSOR_TYPES, Tensor, TensorType
from gguf_conformance.reference.quantize.encode import ENCODERS


def tensor_for(slot: Slot, tensor_type: str, seed: str) -> Tensor:
    stored_as = _stored_type(slot, TENSOR_TYPES[tensor_type])
    return Tensor(slot.name, slot.shape, stored_as, lambda: [_data(slot, stored_as, seed)])


def _stored_type(slot: Slot, wanted: TensorType) -> TensorType:
    if isinstance(slot.fill, Indices):
        return TENSOR_TYPES[slot.fill.type]
    if slot.is_quantizable and slot.shape[0] % wanted.block_size == 0:
        return wanted
    return TENSOR_TYPES["F32"]


def _data(slot: Slot, stored_as: TensorType, seed: str) -> bytes:
    stream = hashlib.shake_128(f"{seed}/{slot.name}".encode()).digest(2 * math.prod(slot.shape))
    fill = slot.effective_fill
    if isinstance(fill, Indices):
        indices = np.frombuffer(stream, "<u2").astype(np.int64) % fill.below
        return indices.astype(f"<{fill.type[0].lower()}{stored_as.block_bytes}").tobytes()
    centre, spread = {
        # Uniform in ±sqrt(3/n) has variance 1/n, so a row's product with a unit-variance input has variance 1.
        Fill.MATRIX: (0.0, math.sqrt(3 / slot.shape[0])),
        Fill.NEAR_ZERO: (0.0, 0.125),
        Fill.NEAR_ONE: (1.0, 0.25),
        Fill.SLOW_DECAY: (-0.05, 0.0125),
        Fill.LOG_OF_SLOW_DECAY: (-3.0, 0.25),
    }[fill]
    weights = np.frombuffer(stream, "<i2").astype(np.float32)
    weights *= np.float32(spread / 32768)
    weights += np.float32(centre)
    return ENCODERS[stored_as.name](weights)
