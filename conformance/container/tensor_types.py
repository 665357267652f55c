"""ggml's tensor types."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TensorType:
    id: int
    name: str
    block_size: int
    block_bytes: int
    # (offset, width) of each number in a block that a big-endian file stores reversed.
    # None where no converter defines a big-endian form.
    wide_fields: tuple[tuple[int, int], ...] | None = None

    @property
    def is_quantized(self) -> bool:
        return self.block_size > 1

    def byte_count(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) // self.block_size * self.block_bytes


def _plain(type_id: int, name: str, width: int) -> TensorType:
    return TensorType(type_id, name, 1, width, ((0, width),))


_TYPES = (
    _plain(0, "F32", 4),
    _plain(1, "F16", 2),
    TensorType(2, "Q4_0", 32, 18, ((0, 2),)),
    TensorType(3, "Q4_1", 32, 20),
    TensorType(6, "Q5_0", 32, 22),
    TensorType(7, "Q5_1", 32, 24),
    TensorType(8, "Q8_0", 32, 34, ((0, 2),)),
    TensorType(9, "Q8_1", 32, 36),
    TensorType(10, "Q2_K", 256, 84),
    TensorType(11, "Q3_K", 256, 110),
    TensorType(12, "Q4_K", 256, 144, ((0, 2), (2, 2))),
    TensorType(13, "Q5_K", 256, 176),
    TensorType(14, "Q6_K", 256, 210, ((208, 2),)),
    TensorType(15, "Q8_K", 256, 292),
    TensorType(16, "IQ2_XXS", 256, 66),
    TensorType(17, "IQ2_XS", 256, 74),
    TensorType(18, "IQ3_XXS", 256, 98),
    TensorType(19, "IQ1_S", 256, 50),
    TensorType(20, "IQ4_NL", 32, 18),
    TensorType(21, "IQ3_S", 256, 110),
    TensorType(22, "IQ2_S", 256, 82),
    TensorType(23, "IQ4_XS", 256, 136),
    _plain(24, "I8", 1),
    _plain(25, "I16", 2),
    _plain(26, "I32", 4),
    _plain(27, "I64", 8),
    _plain(28, "F64", 8),
    TensorType(29, "IQ1_M", 256, 56),
    _plain(30, "BF16", 2),
    TensorType(34, "TQ1_0", 256, 54),
    TensorType(35, "TQ2_0", 256, 66),
    TensorType(39, "MXFP4", 32, 17, ()),
    TensorType(40, "NVFP4", 64, 36, ()),
    TensorType(41, "Q1_0", 128, 18),
    TensorType(42, "Q2_0", 64, 18),
    _plain(43, "F8_E4M3", 1),
)

TENSOR_TYPES = {tensor_type.name: tensor_type for tensor_type in _TYPES}
TENSOR_TYPES_BY_ID = {tensor_type.id: tensor_type for tensor_type in _TYPES}

RETIRED_TYPES = {
    4: "Q4_2",
    5: "Q4_3",
    31: "Q4_0_4_4",
    32: "Q4_0_4_8",
    33: "Q4_0_8_8",
    36: "IQ4_NL_4_4",
    37: "IQ4_NL_4_8",
    38: "IQ4_NL_8_8",
}
