"""Find the floating-point numbers in tensor data: the weights themselves, or each block's scales."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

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
    fraction_bits: int
    bias: int

    def value(self, magnitude: int) -> float:
        exponent, fraction = divmod(magnitude, 1 << self.fraction_bits)
        significand = (exponent > 0) + fraction / (1 << self.fraction_bits)
        return math.ldexp(significand, max(exponent, 1) - self.bias)


_F16 = _Format(2, 0x7C00, 0x7FFF, 10, 15)
_F32 = _Format(4, 0x7F800000, 0x7FFFFFFF, 23, 127)
_E4M3 = _Format(1, 0x7F, 0x7F, 3, 7)

# For each type: the format, and the offset in a block of one or more numbers in a row. For each of these follows the
# largest factor that the block's codes can multiply it by.
FLOAT_FIELDS: dict[str, tuple[_Format, int, tuple[int, ...]]] = {
    "F64": (_Format(8, 0x7FF << 52, (1 << 63) - 1, 52, 1023), 0, (1,)),
    "F32": (_F32, 0, (1,)),
    "F16": (_F16, 0, (1,)),
    "BF16": (_Format(2, 0x7F80, 0x7FFF, 7, 127), 0, (1,)),
    "F8_E4M3": (_E4M3, 0, (1,)),
    "Q1_0": (_F16, 0, (1,)),
    "Q2_0": (_F16, 0, (2,)),
    "Q4_0": (_F16, 0, (8,)),
    "Q4_1": (_F16, 0, (15, 1)),
    "Q5_0": (_F16, 0, (16,)),
    "Q5_1": (_F16, 0, (31, 1)),
    "Q8_0": (_F16, 0, (127,)),
    # The second number is the block's sum, which is no part of a weight.
    "Q8_1": (_F16, 0, (127, 0)),
    "Q2_K": (_F16, 80, (15 * 3, 15)),
    "Q3_K": (_F16, 108, (32 * 4,)),
    "Q4_K": (_F16, 0, (63 * 15, 63)),
    "Q5_K": (_F16, 0, (63 * 31, 63)),
    "Q6_K": (_F16, 208, (128 * 32,)),
    "Q8_K": (_F32, 0, (127,)),
    "IQ1_S": (_F16, 0, (17,)),
    "IQ1_M": (_F16, 48, (17,)),
    **dict.fromkeys(("IQ2_XXS", "IQ2_XS", "IQ2_S"), (_F16, 0, (167,))),
    "IQ3_XXS": (_F16, 0, (481,)),
    "IQ3_S": (_F16, 0, (31 * 15,)),
    "IQ4_NL": (_F16, 0, (127,)),
    "IQ4_XS": (_F16, 0, (32 * 127,)),
    "TQ1_0": (_F16, 52, (1,)),
    "TQ2_0": (_F16, 64, (1,)),
    "NVFP4": (_E4M3, 0, (6, 6, 6, 6)),
    "MXFP4": (_Format(1, 0xFF, 0xFF, 0, 127), 0, (6,)),
}


@dataclass(frozen=True)
class Survey:
    not_finite: int
    # For each row, whether it holds anything but zeros.
    is_live: NDArray[np.bool_]
    # The largest finite weight, or the largest that a block's scale allows, and its row.
    peak: float
    peak_row: int


def survey(data: bytes | memoryview, tensor_type: TensorType, byte_order: ByteOrder, rows: int) -> Survey:
    """Of whole blocks that make up so many rows."""
    form, _, factors = FLOAT_FIELDS[tensor_type.name]
    not_finite, is_live, peak, peak_row = 0, np.zeros(rows, np.bool_), 0.0, 0
    for magnitudes, factor in zip(_magnitudes(data, tensor_type, byte_order), factors, strict=True):
        by_row = magnitudes.reshape(rows, -1)
        largest = by_row.max(axis=1)
        is_live |= largest != 0
        if largest.max() >= form.special:
            is_special = by_row >= form.special
            not_finite += int(np.count_nonzero(is_special))
            largest = np.where(is_special, 0, by_row).max(axis=1)
        row = int(largest.argmax())
        if (weight := form.value(int(largest[row])) * factor) > peak:
            peak, peak_row = weight, row
    return Survey(not_finite, is_live, peak, peak_row)


def count_not_finite(data: bytes, tensor_type: TensorType) -> int:
    """In little-endian blocks."""
    special = FLOAT_FIELDS[tensor_type.name][0].special
    return sum(int(np.count_nonzero(each >= special)) for each in _magnitudes(data, tensor_type, "little"))


def _magnitudes(data: bytes | memoryview, tensor_type: TensorType, byte_order: ByteOrder) -> Iterator[NDArray[Any]]:
    """For each number of a block, its bits in every block. Without the sign, they sort as the numbers do."""
    form, offset, factors = FLOAT_FIELDS[tensor_type.name]
    words = np.frombuffer(data, f"{STRUCT_PREFIXES[byte_order]}u{form.width}")
    first, step = offset // form.width, tensor_type.block_bytes // form.width
    if tensor_type.name == "IQ1_M":
        # Its scale is spread over the top four bits of four words.
        nibbles = [words[first + at :: step] >> 12 << 4 * at for at in range(4)]
        yield np.bitwise_or.reduce(nibbles) & form.magnitude
    else:
        yield from (words[first + at :: step] & form.magnitude for at in range(len(factors)))
