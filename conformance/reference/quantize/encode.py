"""Encode float32 weights to the bytes that `ggml_quantize_chunk` gives on x86, with no importance matrix."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .encoders import k_quants, linear, nonlinear
from .encoders.arithmetic import Bytes, Floats

# The searches pass over their arrays hundreds of times, so these should stay in the cache.
_WEIGHTS_AT_ONCE = 1 << 16


def _bf16(weights: Floats) -> Bytes:
    bits = weights.view(np.uint32)
    # Ties go to even. A NaN is made quiet instead, since rounding could turn it into infinity.
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(weights), (bits >> 16) | 64, rounded).astype("<u2").view(np.uint8)


_BLOCK_ENCODERS: dict[str, Callable[[Floats], Bytes]] = {
    "F32": lambda weights: weights.astype("<f4", copy=False).view(np.uint8),
    "F16": lambda weights: weights.astype("<f2").view(np.uint8),
    "BF16": _bf16,
    "Q8_0": linear.q8_0,
    "Q4_0": partial(linear.centred, bits=4),
    "Q5_0": partial(linear.centred, bits=5),
    "Q4_1": partial(linear.offset, bits=4),
    "Q5_1": partial(linear.offset, bits=5),
    "Q1_0": linear.q1_0,
    "Q2_0": linear.q2_0,
    "TQ1_0": linear.tq1_0,
    "TQ2_0": linear.tq2_0,
    "Q2_K": k_quants.q2_k,
    "Q3_K": k_quants.q3_k,
    "Q4_K": partial(k_quants.affine, bits=4),
    "Q5_K": partial(k_quants.affine, bits=5),
    "Q6_K": k_quants.q6_k,
    "IQ4_NL": nonlinear.iq4_nl,
    "IQ4_XS": nonlinear.iq4_xs,
    "MXFP4": nonlinear.mxfp4,
}


def _encode(encoder: Callable[[Floats], Bytes], weights: Floats) -> bytes:
    flat = np.ascontiguousarray(weights, np.float32).ravel()
    # Where C branches around a division by zero, the encoders divide and then discard the result.
    with np.errstate(all="ignore"):
        starts = range(0, flat.size, _WEIGHTS_AT_ONCE)
        return b"".join([encoder(flat[start : start + _WEIGHTS_AT_ONCE]).tobytes() for start in starts])


# Each takes whole blocks of weights, in any shape.
ENCODERS: dict[str, Callable[[Floats], bytes]] = {
    name: partial(_encode, encoder) for name, encoder in _BLOCK_ENCODERS.items()
}
