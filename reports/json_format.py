"""Strict JSON for reports and listings."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

# Fields that stay as null when empty, because there null means "the file does not have it".
_NULLABLE = ("expected", "actual")
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Text in which bytes that were not UTF-8 are spelled out, as in `\\xff`."""
    if text.isascii():
        return text
    return _SURROGATE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def to_plain(value: Any) -> Any:
    """Dicts, lists and scalars only. NaN and the infinities become strings."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {well_formed(key): to_plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        fields = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {name: to_plain(item) for name, item in fields if item is not None or name in _NULLABLE}
    return value


def to_json(value: Any) -> str:
    """`##[`, which GitHub's runner obeys in a log, can only be inside a string, where an escape keeps its value."""
    return json.dumps(to_plain(value), indent=1, allow_nan=False).replace("##[", "##\\u005b") + "\n"
