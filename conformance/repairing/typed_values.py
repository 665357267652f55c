"""Turn what a user gives for a key, as text or as a Python value, into a value of the key's type."""

import json
import math
import re
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from gguf_conformance.reports.display import show

from ..container import Value, ValueType
from ..container.values import STRUCT_CODES, encode_text, float32
from ..errors import ConformanceError

_TYPES = {each.label: each for each in ValueType if each is not ValueType.ARRAY}
# gguf-py's names, and those of llama.cpp's --override-kv.
_SPELLINGS = (("uint", "u"), ("int", "i"), ("float", "f"))
_ALIASES = {"str": "string", "i": "i32", "f": "f32"}
_BOOLS = {"true": True, "false": False, "1": True, "0": False}
_FLOATS = (ValueType.F32, ValueType.F64)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,4})?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class KeyType:
    """A per-layer key has both: one value for all blocks, or an array."""

    scalar: ValueType | None = None
    item: ValueType | None = None

    @classmethod
    def named(cls, label: str) -> "KeyType | None":
        """From `u32`, `uint32`, `string[]` and the like."""
        name = label.lower().removesuffix("[]")
        for long, short in _SPELLINGS:
            name = re.sub(f"^{long}", short, name)
        if (found := _TYPES.get(_ALIASES.get(name, name))) is None:
            return None
        return cls(item=found) if label.endswith("[]") else cls(found)

    @classmethod
    def of(cls, value: Value) -> "KeyType":
        return cls(value.type) if value.item_type is None else cls(item=value.item_type)

    @property
    def label(self) -> str:
        forms = ((self.scalar, ""), (self.item, "[]"))
        return " or ".join(each.label + suffix for each, suffix in forms if each is not None)


TYPE_LABELS = tuple(_TYPES)


def typed_value(name: str, given: object, wanted: KeyType) -> Value:
    if wanted.scalar is not None and (wanted.item is None or not _is_list(given)):
        return Value(wanted.scalar, typed_item(name, given, wanted.scalar))
    assert wanted.item is not None
    items = enumerate(_items(name, given))
    return Value.array(wanted.item, (typed_item(f"{name}[{index}]", each, wanted.item) for index, each in items))


def typed_item(name: str, given: object, wanted: ValueType) -> Any:
    if wanted is ValueType.ARRAY:
        raise ConformanceError(f"{name} holds arrays, which ggml cannot read; give the key another type, or unset it")
    found: object
    if wanted is ValueType.STRING:
        found, takes = _text(given), "text"
    elif wanted is ValueType.BOOL:
        found, takes = _BOOLS.get(str(given).strip().lower()), "true or false"
    elif wanted in _FLOATS:
        found, takes = _float(given, wanted), "a finite number that it can hold"
    else:
        allowed = _range(wanted)
        found, takes = _integer(given, allowed), f"a whole number from {allowed[0]} to {allowed[-1]}"
    if found is None:
        raise ConformanceError(f"{name} is {wanted.label}, which takes {takes}; '{show(given)}' does not fit")
    return found


def _is_list(given: object) -> bool:
    if isinstance(given, str):
        return "," in given or given.lstrip().startswith("[")
    return isinstance(given, Iterable) and not isinstance(given, Mapping)


def _items(name: str, given: object) -> Iterable[object]:
    """JSON, or items between commas."""
    if not isinstance(given, str):
        return given if isinstance(given, Iterable) and _is_list(given) else [given]
    if not given.lstrip().startswith("["):
        return [item.strip() for item in given.split(",")] if given.strip() else []
    try:
        return list(json.loads(given))
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f'{name} takes an array such as [1, 2] or ["a", "b"]; {error}') from None


def _text(given: object) -> str | None:
    with suppress(UnicodeEncodeError):
        if isinstance(given, str):
            # JSON can spell half of a surrogate pair, which has no bytes.
            encode_text(given)
            return given
    return None


def _number(given: object) -> Decimal | None:
    """Exact, so that a u64 keeps its last digits."""
    if isinstance(given, str):
        return Decimal(given) if _NUMBER.fullmatch(given.strip()) else None
    if isinstance(given, bool) or not isinstance(given, Real):
        return None
    if isinstance(given, Integral):
        return Decimal(int(given))
    return Decimal(float(given)) if math.isfinite(given) else None


def _float(given: object, wanted: ValueType) -> float | None:
    if (number := _number(given)) is None:
        return None
    held = float32(float(number)) if wanted is ValueType.F32 else float(number)
    return held if math.isfinite(held) and (held or not number) else None


def _integer(given: object, allowed: range) -> int | None:
    number = _number(given)
    return int(number) if number is not None and number == int(number) and int(number) in allowed else None


def _range(wanted: ValueType) -> range:
    code = STRUCT_CODES[wanted]
    count = 1 << 8 * struct.calcsize(f"<{code}")
    return range(count) if code.isupper() else range(-count // 2, count // 2)
