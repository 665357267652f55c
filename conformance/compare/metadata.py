"""Find the keys that differ between two models, and sort them by what the difference means."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from gguf_conformance.reports.display import show

from ..architectures import Key, KeyFault, ModelView
from ..architectures.key import Form
from ..architectures.keys.tokenizer_defaults import name_quirk
from ..architectures.registry import ARCHITECTURE_KEY, is_declared
from ..container import Value
from ..container.layout import ALIGNMENT_KEY
from ..container.model import SPLIT_KEYS
from ..container.values import same
from ..rules.rule import Problem
from .known_keys import CHAT_TEMPLATE, is_known

_NAME = "general.name"
# Keys without a prefix that belong to one architecture, and that llama.cpp's saver writes for all.
_FOREIGN_PREFIXES = ("xielu.", "lilicorr.")


class Kind(Enum):
    HPARAM = auto()
    VOCABULARY = auto()
    CHAT_TEMPLATE = auto()
    DESCRIPTION = auto()
    # An added key whose default we cannot work out.
    UNKNOWN_MEANING = auto()
    # A key that looks like the model's own, and that no declaration has. A later loader may read it.
    UNDECLARED = auto()
    ENCODING = auto()


@dataclass(frozen=True)
class Side:
    view: ModelView
    metadata: dict[str, Value]


@dataclass(frozen=True)
class Change:
    kind: Kind
    name: str
    before: Value | None
    after: Value | None
    # What the loader takes for a key that one side leaves out.
    assumed: Any = None

    @property
    def is_loss(self) -> bool:
        return self.after is None

    def problem(self, message: str | None = None) -> Problem:
        before, after = (value and value.plain() for value in (self.before, self.after))
        return Problem(self.name, before, after, message, self._detail(before, after))

    def _detail(self, before: Any, after: Any) -> str | None:
        if self.before is None or self.after is None:
            return f"read as {show(self.assumed)}" if isinstance(self.assumed, int | float | str) else None
        if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after) > 8:
            places = [index for index, pair in enumerate(zip(before, after, strict=True)) if not same(*pair)]
            if places:
                first = places[0]
                return f"{len(places)} differ, first [{first}]: {before[first]!r:.40} to {after[first]!r:.40}"
        if self.before.type_label != self.after.type_label:
            return f"{self.before.type_label} to {self.after.type_label}"
        return None


def _identical(left: Value | None, right: Value | None) -> bool:
    if left is None or right is None:
        return left is right
    return (left.type, left.item_type) == (right.type, right.item_type) and same(left.plain(), right.plain())


def differences(a: Side, b: Side) -> Iterator[Change | KeyFault]:
    """A `KeyFault` is a key that B holds in a form that the loader refuses."""
    names = [name for name in a.metadata | b.metadata if not _identical(a.metadata.get(name), b.metadata.get(name))]
    if a.view.architecture.name != b.view.architecture.name:
        # Every prefixed key would differ as a consequence.
        prefixes = (f"{a.view.architecture.name}.", f"{b.view.architecture.name}.")
        names = [name for name in names if not name.startswith(prefixes)]
    declared = {a.view.full_name(key): key for key in a.view.architecture.keys.values()}
    for name in names:
        key = declared.get(name)
        if key is not None and key.name in b.view.architecture.keys:
            yield _declared_difference(a, b, key)
        else:
            yield Change(_undeclared_kind(a, b, name), name, a.metadata.get(name), b.metadata.get(name))


def _declared_difference(a: Side, b: Side, key: Key[Any]) -> Change | KeyFault:
    name = a.view.full_name(key)
    before, after = a.metadata.get(name), b.metadata.get(name)
    kind = Kind.VOCABULARY if name.startswith("tokenizer.") else Kind.HPARAM
    principal = a.view.architecture.keys[key.spells] if key.spells else key
    try:
        if not _differs(a.view, b.view, key, principal):
            return Change(Kind.ENCODING, name, before, after)
        assumed = (a.view if before is None else b.view)[key] if key.meaning is None else None
    except KeyFault as fault:
        if fault.subject != name:
            return Change(_kind_without_meaning(a, b, key, kind, fault), name, before, after)
        return fault if after is not None and _is_faulty(b.view, key) else Change(kind, name, before, after)
    return Change(kind, name, before, after, assumed)


def _kind_without_meaning(a: Side, b: Side, key: Key[Any], kind: Kind, fault: KeyFault) -> Kind:
    """For a key whose effective value depends on a faulty one, go by what is stored."""
    before, after = a.view.stored(key), b.view.stored(key)
    if not _identical(a.metadata.get(fault.subject), b.metadata.get(fault.subject)):
        # The faulty key is reported on its own, and may be all there is to an added or respelled key.
        if before is None or key.spells:
            return Kind.ENCODING
    elif before is None:
        return Kind.UNKNOWN_MEANING
    return Kind.ENCODING if before and after and _spells_the_same(before, after) else kind


def _differs(a: ModelView, b: ModelView, key: Key[Any], principal: Key[Any]) -> bool:
    """Whether the two effective values differ, and this key, stored differently, is the reason."""
    if a.reads(principal) != b.reads(principal):
        # Another key turned this one on or off. That one is the cause, unless this one went missing too.
        return a.reads(principal) and a.stored(key) is not None and b.stored(key) is None
    left, right = a[principal], b[principal]
    if not key.has_effect or same(left, right):
        return False
    if principal.form is Form.REPEATED and len({*left, *right}) == 1:
        # One value for every block, and the number of blocks differs.
        return False
    for one, theirs in ((a, right), (b, left)):
        if principal.alternatives and one.stored(principal) is None and theirs in principal.alternatives(one):
            return False
    # Another spelling is the reason only if the principal one is not.
    return key is principal or _identical(a.stored(principal), b.stored(principal))


def _spells_the_same(before: Value, after: Value) -> bool:
    """Whether the two could be one value, as a scalar and a uniform array can."""
    left, right = before.plain(), after.plain()
    if isinstance(left, tuple) != isinstance(right, tuple):
        array, scalar = (left, right) if isinstance(left, tuple) else (right, left)
        return bool(array) and all(same(item, scalar) for item in array)
    return before.type is after.type and same(left, right)


def _is_faulty(view: ModelView, key: Key[Any]) -> bool:
    try:
        view[key]
    except KeyFault:
        return True
    return False


def _undeclared_kind(a: Side, b: Side, name: str) -> Kind:
    before, after = a.metadata.get(name), b.metadata.get(name)
    if name == ARCHITECTURE_KEY:
        return Kind.HPARAM
    architecture = a.view.architecture.name
    if name.startswith((f"{architecture}.", *_FOREIGN_PREFIXES)):
        if before and after and _spells_the_same(before, after):
            return Kind.ENCODING
        if is_declared(a.view):
            return Kind.ENCODING if is_known(name, architecture) else Kind.UNDECLARED
        return Kind.HPARAM if before else Kind.UNKNOWN_MEANING
    if name == ALIGNMENT_KEY or name in SPLIT_KEYS or (before and after and same(before.plain(), after.plain())):
        return Kind.ENCODING
    if name.startswith(CHAT_TEMPLATE):
        return Kind.CHAT_TEMPLATE
    if name == _NAME and len({name_quirk(str(value.data if value else "")) for value in (before, after)}) > 1:
        return Kind.VOCABULARY
    if before:
        return Kind.DESCRIPTION
    return Kind.UNDECLARED if name.startswith("tokenizer.") and not is_known(name, architecture) else Kind.ENCODING
