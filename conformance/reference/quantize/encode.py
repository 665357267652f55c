"""Encode float32 weights to the bytes that `ggml_quantize_chunk` gives on x86."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from .encoders import k_quants, linear, nonlinear, signed_grids, ternary_grids
from .encoders.arithmetic import Bytes, Floats

# The searches pass over their arrays hundreds of times, so these should stay in the cache.
_WEIGHTS_AT_ONCE = 1 << 17


def _bf16(weights: Floats) -> Bytes:
    bits = weights.view(np.uint32)
    # Ties go to even. A NaN is made quiet instead, since rounding could turn it into infinity.
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(weights), (bits >> 16) | 64, rounded).astype("<u2").view(np.uint8)


_EITHER_WAY: dict[str, Callable[..., Bytes]] = {
    "Q2_K": k_quants.q2_k,
    "Q3_K": k_quants.q3_k,
    "Q4_K": partial(k_quants.affine, bits=4),
    "Q5_K": partial(k_quants.affine, bits=5),
    "Q6_K": k_quants.q6_k,
    "IQ4_NL": nonlinear.iq4_nl,
    "IQ4_XS": nonlinear.iq4_xs,
    "IQ3_S": signed_grids.iq3_s,
    "IQ3_XXS": signed_grids.iq3_xxs,
    "IQ2_S": signed_grids.iq2_s,
    "IQ1_M": ternary_grids.iq1_m,
}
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
    "MXFP4": nonlinear.mxfp4,
    **_EITHER_WAY,
}
_CALIBRATED_ENCODERS: dict[str, Callable[[Floats, Floats], Bytes]] = {
    "Q4_0": partial(linear.calibrated_centred, bits=4),
    "Q5_0": partial(linear.calibrated_centred, bits=5),
    "Q4_1": partial(linear.calibrated_offset, bits=4),
    "Q5_1": partial(linear.calibrated_offset, bits=5),
    "IQ2_XXS": signed_grids.iq2_xxs,
    "IQ2_XS": signed_grids.iq2_xs,
    "IQ1_S": ternary_grids.iq1_s,
    **_EITHER_WAY,
}


@contextmanager
def _encoding() -> Iterator[None]:
    # numpy copies rows that are shorter than its buffer before it broadcasts over them, which doubles the time.
    usual = np.setbufsize(1024)
    try:
        # Where C branches around a division by zero, the encoders divide and then discard the result.
        with np.errstate(all="ignore"):
            yield
    finally:
        np.setbufsize(usual)


def _encode(encoder: Callable[[Floats], Bytes], weights: Floats) -> bytes:
    flat = np.ascontiguousarray(weights, np.float32).ravel()
    with _encoding():
        starts = range(0, flat.size, _WEIGHTS_AT_ONCE)
        return b"".join([encoder(flat[start : start + _WEIGHTS_AT_ONCE]).tobytes() for start in starts])


def _encode_rows(encoder: Callable[[Floats, Floats], Bytes], rows: Floats, activations: Floats) -> bytes:
    count = max(_WEIGHTS_AT_ONCE // rows.shape[1], 1)
    batches = (slice(start, start + count) for start in range(0, len(rows), count))
    with _encoding():
        return b"".join([encoder(rows[batch], activations[batch]).tobytes() for batch in batches])


# Each takes whole blocks of weights, in any shape.
ENCODERS: dict[str, Callable[[Floats], bytes]] = {
    name: partial(_encode, encoder) for name, encoder in _BLOCK_ENCODERS.items()
}
# The types that use an importance matrix. Each takes rows of weights, and the matrix's value for each weight.
CALIBRATED_ENCODERS: dict[str, Callable[[Floats, Floats], bytes]] = {
    name: partial(_encode_rows, encoder) for name, encoder in _CALIBRATED_ENCODERS.items()
}
