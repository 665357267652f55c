"""A checkpoint's config.json, read with the defaults that transformers gives it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ...architectures.key import MAX_BLOCKS
from ...errors import UnsupportedCheckpoint

# Far above any model. A size is acted on before the tensors can contradict it, so it must not exhaust memory.
_MOST = {
    "num_hidden_layers": MAX_BLOCKS,
    "n_layer": MAX_BLOCKS,
    "num_layers": MAX_BLOCKS,
    "num_labels": 1 << 20,
    "head_dim": 1 << 16,
    "global_head_dim": 1 << 16,
}
_LARGEST_COUNT = (1 << 31) - 1
_LARGEST_NUMBER = 1e30


def _is_within(value: Any, least: float, most: float) -> bool:
    return type(value) in (int, float) and least <= value <= most


@dataclass(frozen=True)
class Config:
    values: Mapping[str, Any]
    # Where the GGUF will behave differently from the checkpoint.
    notes: list[str] = field(default_factory=list)

    def get(self, name: str, otherwise: Any = None) -> Any:
        value = self.values.get(name)
        return otherwise if value is None else value

    def count(self, name: str, otherwise: int | None = None, *, least: int = 1) -> int:
        value, most = self.get(name, otherwise), _MOST.get(name, _LARGEST_COUNT)
        if not _is_within(value, least, most) or value != int(value):
            self.reject(name, f"a whole number from {least} to {most}")
        return int(value)

    def number(self, name: str, otherwise: float | None = None) -> float:
        value = self.get(name, otherwise)
        if not _is_within(value, 0, _LARGEST_NUMBER):
            self.reject(name, f"a number from 0 to {_LARGEST_NUMBER}")
        return float(value)

    def positive(self, name: str, otherwise: float | None = None) -> float:
        return self.number(name, otherwise) or self.reject(name, "above 0")

    def flag(self, name: str, otherwise: bool = False) -> bool:
        value = self.get(name, otherwise)
        if value not in (True, False):
            self.reject(name, "true or false")
        return bool(value)

    def numbers(self, name: str, length: int) -> list[float]:
        items = self.get(name)
        if (
            not isinstance(items, list)
            or len(items) != length
            or not all(_is_within(x, 0, _LARGEST_COUNT) for x in items)
        ):
            self.reject(name, f"a list of {length} numbers")
        return list(items)

    def section(self, name: str) -> "Config":
        """A nested object; empty if absent."""
        if not isinstance(values := self.get(name, {}), dict):
            self.reject(name, "an object")
        return Config(values, self.notes)

    def layers_of(self, kind: str, period: int) -> list[bool]:
        """Which blocks are not full attention: from `layer_types`, or all but the last of each period."""
        count = self.count("num_hidden_layers")
        if (types := self.get("layer_types")) is None:
            return [(index + 1) % period != 0 for index in range(count)]
        if not isinstance(types, list) or len(types) != count or any(x not in (kind, "full_attention") for x in types):
            self.reject("layer_types", f"a list of {count}, each {kind} or full_attention")
        return [each == kind for each in types]

    def only(self, name: str, *supported: object) -> None:
        """Refuse a setting that llama.cpp's graph has no key for, and so would silently ignore."""
        if self.get(name, supported[0]) not in supported:
            self.reject(name, f"{json.dumps(supported[0])}, since llama.cpp computes nothing else")

    def reject(self, name: str, expected: str) -> NoReturn:
        found = "is missing" if self.get(name) is None else f"is {json.dumps(self.get(name)):.80}"
        raise UnsupportedCheckpoint(f"config.json: {name} {found}; it must be {expected}")


def period_of(flags: list[bool]) -> int | None:
    """N if the last block in every N is the exception. Older loaders take a period and no array."""
    period = flags.index(False) + 1 if False in flags else len(flags) + 1
    return period if flags == [(index + 1) % period != 0 for index in range(len(flags))] else None
