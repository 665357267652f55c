"""How a baseline describes an item, so that it knows that fault again and no other under the same subject."""

import glob
import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from .display import show
from .json_format import to_plain
from .model import Item

# What an item's `actual` is when the target gave no answer. Its `expected` then says nothing of the model.
REFUSED, CRASHED, TIMEOUT = "refused", "crashed", "timeout"
_ANSWERS = ("success", "an answer", "loaded")
# A measured error may grow by about this factor before it counts as another fault.
_ROOM = 3
_LONGEST_VALUE = 64


def is_failure(item: Item) -> bool:
    return item.expected in _ANSWERS and item.actual in (REFUSED, CRASHED, TIMEOUT)


def value_text(value: Any) -> str:
    """The same for a value from a run, from a stored report and from a baseline."""
    text = show(to_plain(value), 1_000_000)
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"{text[:24]}... (sha256 {hashlib.sha256(text.encode()).hexdigest()[:12]})"


def literal(text: str) -> str:
    """A glob for just this text, less what a terminal, TOML or GitHub's runner would not take as text."""
    escaped = glob.escape(text).replace("##[[]", "##?")
    return "".join(char if char.isprintable() else "?" for char in escaped) or "*"


@dataclass(frozen=True)
class Symptom:
    """A glob over subjects, and what narrows it. None leaves that aspect open."""

    subject: str
    kind: str | None = None
    expected: str | None = None
    actual: str | None = None
    at_most: float | None = None

    @classmethod
    def of(cls, item: Item) -> Self:
        """As exact as holds on another processor."""
        bare = cls(literal(item.subject), item.kind)
        if item.error is not None:
            return replace(bare, at_most=float(f"{_ROOM * item.error:.0e}"))
        if not item.has_values:
            return bare
        is_about_the_model = item.actual is not None and not is_failure(item)
        expected = value_text(item.expected) if is_about_the_model else None
        return replace(bare, expected=expected, actual=value_text(item.actual))

    def to_toml(self) -> str | dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        return fields if len(fields) > 1 else self.subject


def fitting(symptoms: Sequence[Symptom], item: Item) -> list[Symptom]:
    """Of the symptoms for an item's subject, those that describe it.

    A wrong value follows from the right one. If no symptom has the item's `expected`, the model is another than they
    were written for, as after an upgrade, and they can only tell that a value changed.
    """
    alike = [
        each
        for each in symptoms
        if each.kind in (None, item.kind)
        and (each.at_most is None or (item.error is not None and item.error <= each.at_most))
    ]
    if all(each.expected is None and each.actual is None for each in alike):
        return alike
    expected, actual = value_text(item.expected), value_text(item.actual)
    is_other_model = (
        all(each.expected != expected for each in alike) and item.actual is not None and not is_failure(item)
    )
    return [
        each
        for each in alike
        if (each.expected in (None, expected) and each.actual in (None, actual))
        or (is_other_model and each.expected is not None)
    ]
