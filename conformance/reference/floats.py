"""Decode the floating-point types that safetensors and GGUF store, under the names that they share."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_NUMPY_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}
_FP8_TYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def numpy_type(name: str) -> np.dtype[Any]:
    if name in _NUMPY_TYPES:
        return np.dtype(_NUMPY_TYPES[name])
    # Importing ml_dtypes 0.7 takes most of a second.
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, "bfloat16" if name == "BF16" else _FP8_TYPES[name])
    return np.dtype(scalar)


def _cast(name: str, data: bytes | memoryview) -> Floats:
    return np.frombuffer(data, numpy_type(name)).astype(np.float32, copy=False)


@cache
def _every_value(name: str) -> Floats:
    return _cast(name, bytes(range(256)))


def _fp8(name: str, data: bytes | memoryview) -> Floats:
    """A table is four times as fast as a cast."""
    return _every_value(name).take(np.frombuffer(data, np.uint8))


def _f16(data: bytes | memoryview) -> Floats:
    """Move the fields to where float32 has them, and multiply away the exponents' bias. A cast is five times slower."""
    codes = np.frombuffer(data, "<i2")
    # Infinity and NaN, of either sign, have no bias.
    if codes.max(initial=0) >= 0x7C00 or codes.view("<u2").max(initial=0) >= 0xFC00:
        return _cast("F16", data)
    bits = codes.astype(np.int32)
    bits <<= 13
    # Widening copied the sign into the top of the exponent.
    bits &= ~(7 << 28)
    values = bits.view(np.float32)
    values *= np.float32(2.0 ** (127 - 15))
    return values


def _bf16(data: bytes | memoryview) -> Floats:
    """BF16 is the upper half of a float32. Through ml_dtypes 0.7, converting a small model takes far longer."""
    return (np.frombuffer(data, "<u2").astype(np.uint32) << np.uint32(16)).view(np.float32)


# Each takes little-endian bytes and gives a flat array. For F32 it is a view of the bytes.
DECODERS: dict[str, Callable[[bytes | memoryview], Floats]] = {
    "F64": partial(_cast, "F64"),
    "F32": partial(_cast, "F32"),
    "F16": _f16,
    "BF16": _bf16,
    **{name: partial(_fp8, name) for name in _FP8_TYPES},
}
