"""The mend for a key of the wrong type, which is offered only if the value survives exactly."""

import math
from collections.abc import Sequence
from typing import Any

from ..container import Value, ValueType
from ..container.edits import SetKey
from ..container.values import STRUCT_CODES, float32
from .mend import Mend

_RETYPED = "the same value stored in the type that the loader reads"


def _exactly(data: Any, wanted: ValueType) -> Any:
    """The number as one of the wanted type, or None if that would change it."""
    if isinstance(data, str):
        if wanted is ValueType.STRING:
            return data
        if data in ("true", "false") and wanted is ValueType.BOOL:
            return data == "true"
        is_count = data.isascii() and data.isdecimal() and len(data) < 20
        return _exactly(int(data), wanted) if is_count else None
    if not isinstance(data, int | float) or wanted not in STRUCT_CODES or math.isnan(data):
        return None
    if wanted is ValueType.BOOL:
        return bool(data) if data in (0, 1) else None
    if wanted in (ValueType.F32, ValueType.F64):
        return float(data) if (float32(data) if wanted is ValueType.F32 else float(data)) == data else None
    bits = int(wanted.name[1:])
    least = -(1 << bits - 1) if wanted.name.startswith("I") else 0
    return int(data) if least <= data < least + (1 << bits) and int(data) == data else None


def retyped(name: str, stored: Value, scalar: ValueType | None, item: ValueType | None = None) -> Mend | None:
    """`scalar` and `item` are the types that the loader takes, alone and in an array. Either may be None."""
    if stored.item_type is not None and item is not None:
        items = [_exactly(each, item) for each in stored.data]
        return None if None in items else Mend(_RETYPED, (SetKey(name, Value.array(item, items)),))
    if ValueType.BOOL in (stored.type, stored.item_type) and scalar is not ValueType.BOOL:
        # "True" is no size or id, though it is stored as 1.
        return None
    # An array that says the same of every block stands for a scalar.
    found = {_exactly(each, scalar) for each in items_of(stored)} if scalar is not None else set()
    if scalar is None or len(found) != 1 or None in found:
        return None
    return Mend(_RETYPED, (SetKey(name, Value(scalar, found.pop())),))


def items_of(stored: Value) -> Sequence[Any]:
    return (stored.data,) if stored.item_type is None else tuple(stored.data)
