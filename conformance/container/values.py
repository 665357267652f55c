"""Metadata values."""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class ValueType(IntEnum):
    U8 = 0
    I8 = 1
    U16 = 2
    I16 = 3
    U32 = 4
    I32 = 5
    F32 = 6
    BOOL = 7
    STRING = 8
    ARRAY = 9
    U64 = 10
    I64 = 11
    F64 = 12

    @property
    def label(self) -> str:
        return self.name.lower()


STRUCT_CODES = {
    ValueType.U8: "B",
    ValueType.I8: "b",
    ValueType.U16: "H",
    ValueType.I16: "h",
    ValueType.U32: "I",
    ValueType.I32: "i",
    ValueType.F32: "f",
    ValueType.BOOL: "?",
    ValueType.U64: "Q",
    ValueType.I64: "q",
    ValueType.F64: "d",
}


@dataclass(frozen=True, slots=True)
class Value:
    """A typed value.

    An array holds a tuple: of plain numbers or strings, or of `Value` if it is nested. Bytes that
    are not UTF-8 stay in strings as surrogate escapes, so they are saved as they were read.
    """

    type: ValueType
    data: Any
    item_type: ValueType | None = None

    @classmethod
    def array(cls, item_type: ValueType, items: Iterable[Any]) -> "Value":
        return cls(ValueType.ARRAY, tuple(items), item_type)

    @property
    def type_label(self) -> str:
        return self.type.label if self.item_type is None else f"{self.item_type.label}[{len(self.data)}]"

    def plain(self) -> Any:
        """The data without types, at any depth."""
        if self.item_type is ValueType.ARRAY:
            return tuple(item.plain() for item in self.data)
        return self.data


def same(left: Any, right: Any) -> bool:
    """Equality of plain data, under which NaN equals NaN."""
    if left == right:
        return True
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, float) and isinstance(right, float) and math.isnan(left) and math.isnan(right)


def float32(number: float) -> float:
    """The nearest number that a 32-bit float holds."""
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
