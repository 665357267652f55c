"""Find the floating-point numbers in tensor data: the weights themselves, or each block's scales."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .layout import STRUCT_PREFIXES, ByteOrder
from .tensor_types import TensorType


@dataclass(frozen=True)
class _Format:
    width: int
    # A number is NaN or infinite when all of these bits are set, and zero when none of `magnitude` is.
    special: int
    magnitude: int


_F16 = _Format(2, 0x7C00, 0x7FFF)
_F32 = _Format(4, 0x7F800000, 0x7FFFFFFF)
_E4M3 = _Format(1, 0x7F, 0x7F)

_LEADING_SCALE = "Q4_0 Q5_0 Q8_0 IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ1_S IQ4_NL IQ4_XS Q1_0 Q2_0 F16"
# For each type: the format, the offset in a block, and how many numbers follow one another there.
FLOAT_FIELDS: dict[str, tuple[_Format, int, int]] = {
    **dict.fromkeys(_LEADING_SCALE.split(), (_F16, 0, 1)),
    **dict.fromkeys(("Q4_1", "Q5_1", "Q8_1", "Q4_K", "Q5_K"), (_F16, 0, 2)),
    "Q2_K": (_F16, 80, 2),
    "Q3_K": (_F16, 108, 1),
    "Q6_K": (_F16, 208, 1),
    "TQ1_0": (_F16, 52, 1),
    "TQ2_0": (_F16, 64, 1),
    "IQ1_M": (_F16, 48, 4),
    "Q8_K": (_F32, 0, 1),
    "F32": (_F32, 0, 1),
    "F64": (_Format(8, 0x7FF << 52, (1 << 63) - 1), 0, 1),
    "BF16": (_Format(2, 0x7F80, 0x7FFF), 0, 1),
    "F8_E4M3": (_E4M3, 0, 1),
    "NVFP4": (_E4M3, 0, 4),
    "MXFP4": (_Format(1, 0xFF, 0xFF), 0, 1),
}


def survey(data: bytes, tensor_type: TensorType, byte_order: ByteOrder) -> tuple[int, NDArray[np.bool_]]:
    """How many numbers are not finite, and for each block whether it holds anything but zeros."""
    form, offset, count = FLOAT_FIELDS[tensor_type.name]
    words = np.frombuffer(data, f"{STRUCT_PREFIXES[byte_order]}u{form.width}")
    first = offset // form.width
    if tensor_type.block_bytes == form.width:
        bits = words.reshape(-1, 1)
    else:
        bits = words.reshape(-1, tensor_type.block_bytes // form.width)[:, first : first + count]
    if tensor_type.name == "IQ1_M":
        # Its scale is spread over the top four bits of four words.
        bits = np.bitwise_or.reduce((bits >> 12) << np.array([0, 4, 8, 12], np.uint16), axis=1, keepdims=True)
    magnitudes = bits & form.magnitude
    is_live = magnitudes[:, 0] != 0 if magnitudes.shape[1] == 1 else np.any(magnitudes, axis=1)
    return int(np.count_nonzero(magnitudes >= form.special)), np.asarray(is_live)
