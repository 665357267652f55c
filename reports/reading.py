"""Turn a report's JSON back into a `Report`."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import Any

from .model import SCHEMA, Report

_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    list: "a list",
    dict: "an object",
}


def from_dict(document: object) -> Report:
    """Raises `ValueError` with the place and the cause. Fields that a later release added are passed over."""
    if not isinstance(document, dict) or "schema" not in document:
        raise ValueError("it has no 'schema'")
    if document["schema"] != SCHEMA:
        raise ValueError(f"it has schema {document['schema']!r}, and this release reads {SCHEMA}")
    report: Report = _convert(Report, document, "report")
    return report


@cache
def _fields(kind: type) -> list[tuple[str, Any, bool]]:
    """Each field's name and type, and whether it is required."""
    hints, missing = typing.get_type_hints(kind), dataclasses.MISSING
    return [
        (field.name, hints[field.name], field.default is missing and field.default_factory is missing)
        for field in dataclasses.fields(kind)
    ]


def _convert(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return _frozen(value)
    if origin is types.UnionType:
        return None if value is None else _convert(arguments[0], value, where)
    if origin is tuple:
        return tuple(
            _convert(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(_as(list, value, where))
        )
    if origin is Mapping:
        return {name: _convert(arguments[1], item, f"{where}.{name}") for name, item in _as(dict, value, where).items()}
    if issubclass(kind, Enum):
        if value not in list(kind):
            raise ValueError(f"{where} is {value!r:.40}, not one of {', '.join(each.value for each in kind)}")
        return kind(value)
    if not dataclasses.is_dataclass(kind):
        return _as(kind, value, where)
    assert isinstance(kind, type)
    value = _as(dict, value, where)
    if absent := [name for name, _, required in _fields(kind) if required and name not in value]:
        raise ValueError(f"{where} lacks '{absent[0]}'")
    return kind(
        **{name: _convert(hint, value[name], f"{where}.{name}") for name, hint, _ in _fields(kind) if name in value}
    )


def _as(kind: type, value: Any, where: str) -> Any:
    if kind is float and value == "Infinity":
        return math.inf
    # Other programs may write 1.0 as 1.
    if not isinstance(value, int | float if kind is float else kind):
        raise ValueError(f"{where} is {value!r:.40}, not {_KINDS[kind]}")
    return value


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
