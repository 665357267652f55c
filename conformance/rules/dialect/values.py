"""What the engine does with each type of value. It is stricter than Python in places, and laxer in others."""

import operator
from collections.abc import Callable
from typing import Any

from jinja2 import Undefined


class Unsupported(Exception):
    """The engine is known to fail here. The message says at what."""


class Namespace(dict[str, Any]):
    """An object with no methods."""


_TYPES: dict[str, Any] = {
    "Undefined": Undefined,
    "None": type(None),
    "Boolean": bool,
    "Integer": int,
    "Float": float,
    "String": str,
    "Array": list | tuple,
    "Namespace": Namespace,
    "Object": dict,
}
_IN_WORDS = {"Undefined": "an undefined value", "None": "none", "Array": "a list", "Object": "a mapping"}
_NUMBERS, _ABSENT = {"Integer", "Float"}, {"Undefined", "None"}

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    **_ORDER,
}
OPERATORS = (*_ARITHMETIC, "~", "==", "!=", "in", "not in")


def type_of(value: object) -> str:
    """By the engine's name for it."""
    return next((name for name, kind in _TYPES.items() if isinstance(value, kind)), "Function")


def described(value: object) -> str:
    kind = type_of(value)
    return _IN_WORDS.get(kind) or f"{'an' if kind == 'Integer' else 'a'} {kind.lower()}"


def printed(value: object) -> str:
    """What `{{ value }}` gives."""
    if isinstance(value, list | tuple):
        return "".join(map(printed, value))
    return str(value) if isinstance(value, str | int | float) else ""


def _contains(items: Any, item: Any) -> bool | None:
    """None if the engine cannot tell."""
    if isinstance(items, Undefined):
        return False
    if isinstance(item, Undefined):
        return None
    if isinstance(items, str):
        return item in items if isinstance(item, str) else None
    if isinstance(items, dict):
        return None if isinstance(item, list | dict) else item in items
    return item in items if type_of(items) == "Array" != type_of(item) else None


def operate(sign: str, left: Any, right: Any) -> Any:
    kinds = {type_of(left), type_of(right)}
    if sign in ("==", "!="):
        return (left == right) == (sign == "==")
    if sign in ("in", "not in"):
        if (found := _contains(right, left)) is not None:
            return found == (sign == "in")
    elif sign in ("+", "~") and "String" in kinds and "Function" not in kinds:
        return "".join("" if type_of(each) in _ABSENT else str(each) for each in (left, right))
    elif sign == "+" and kinds == {"Array"}:
        return [*left, *right]
    elif sign != "~" and (
        kinds <= _NUMBERS
        or (sign == "*" and kinds == {"String", "Integer"})
        or (sign in _ORDER and kinds == {"String"})
    ):
        return _ARITHMETIC[sign](left, right)
    raise Unsupported(f"`{sign}` between {described(left)} and {described(right)}")
