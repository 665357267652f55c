"""Find the floating-point numbers in tensor data: the weights themselves, or each block's scales."""

import math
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


class Numbers:
    """Those of whole blocks. They are compared as bits, which without the sign sort as the magnitudes do."""

    def __init__(self, data: bytes | memoryview, tensor_type: TensorType, byte_order: ByteOrder = "little") -> None:
        self._format, offset, self._factors = FLOAT_FIELDS[tensor_type.name]
        width = self._format.width
        words = np.frombuffer(data, f"{STRUCT_PREFIXES[byte_order]}u{width}")
        first, step = offset // width, tensor_type.block_bytes // width
        # For each number of a block, its bits in every block.
        self._fields: list[NDArray[Any]]
        if tensor_type.name == "IQ1_M":
            # Its scale is spread over the top four bits of four words.
            self._fields = [np.bitwise_or.reduce([words[first + at :: step] >> 12 << 4 * at for at in range(4)])]
        else:
            self._fields = [np.ascontiguousarray(words[first + at :: step]) for at in range(len(self._factors))]
        self._largest = [self._largest_of(bits) for bits in self._fields]

    def _largest_of(self, bits: NDArray[Any]) -> int:
        """As unsigned, a negative number is the largest if there is one; as signed, a positive one."""
        signed = bits.view(bits.dtype.str.replace("u", "i"))
        return max(int(bits.max(initial=0)) & self._format.magnitude, int(signed.max(initial=0)))

    def not_finite(self) -> int:
        form = self._format
        if max(self._largest) < form.special:
            return 0
        return sum(int(np.count_nonzero(bits & form.magnitude >= form.special)) for bits in self._fields)

    def peak(self) -> float:
        """The largest weight, or the largest that a block's scale allows. Infinite if a number is not finite."""
        return max(self._peaks())

    def peak_block(self) -> int:
        peaks = self._peaks()
        return int((self._fields[peaks.index(max(peaks))] & self._format.magnitude).argmax())

    def _peaks(self) -> list[float]:
        form = self._format
        return [
            math.inf if largest >= form.special else form.value(largest) * factor
            for largest, factor in zip(self._largest, self._factors, strict=True)
        ]

    def zero_rows(self, rows: int) -> NDArray[np.intp]:
        """Which of so many rows hold nothing but zeros. Few get past a look at their first number."""
        magnitude = self._format.magnitude
        found = np.flatnonzero(self._fields[0].reshape(rows, -1)[:, 0] & magnitude == 0)
        for bits in self._fields if len(found) else ():
            found = found[np.bitwise_or.reduce(bits.reshape(rows, -1)[found], axis=1) & magnitude == 0]
        return found
