"""The mends that a source can offer. Each is None unless it changes something, from a sound copy of the same model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ...architectures import Key, KeyFault
from ...architectures import keys as k
from ...architectures.registry import is_declared
from ...container import Model
from ...container.edits import DropTensor, Edit, PutTensor, SetKey, UnsetKey
from ...reference.convert.vocabulary.vocabulary import CHAT_TEMPLATE
from ...rules.mend import Mend
from ...rules.rule import Blocked
from .derivation import Derivation
from .kinship import doubts_about, is_pruned, is_the_same_model
from .restoring import Changes, hparam_keys, key_changes, tensor_from_source, without_padding


@dataclass(frozen=True)
class Mends:
    # As it is stored. In `derived`, the keys that keep it from being compared may be the source's already.
    model: Model
    derived: Derivation
    _of_tensors: dict[tuple[str, ...], Mend] = field(default_factory=dict)

    @cached_property
    def _doubts(self) -> set[str] | None:
        """Keys and tensors that the source may have wrong itself. None if it has nothing to offer."""
        derived = self.derived
        try:
            if not is_declared(derived.source.view) or not is_the_same_model(derived) or is_pruned(self.model, derived):
                return None
        except (Blocked, KeyFault):
            return None
        return doubts_about(derived.source.model) if derived.source.model else set()

    def changing(self, changes: Changes) -> Mend | None:
        if not changes or self._doubts is None:
            return None
        stored, changes = self.model.metadata, without_padding(changes, self.derived)
        changes = {name: value for name, value in changes.items() if value != stored.get(name)}
        # A doubtful value is still better than none.
        if not changes or self._doubts & changes.keys() & stored.keys():
            return None
        edits = (SetKey(name, value) if value else UnsetKey(name) for name, value in changes.items())
        return Mend("taken from the source", tuple(edits))

    def keys(self, *keys: Key[Any]) -> Mend | None:
        return self.changing(key_changes(self.model, self.derived.source, keys))

    def named(self, name: str) -> Mend | None:
        """A key as the source stores it, whether or not a declaration has it."""
        source = self.derived.source.metadata
        names = [name, f"{CHAT_TEMPLATE}s"] if name.startswith(f"{CHAT_TEMPLATE}.") else [name]
        return self.changing({each: source.get(each) for each in names})

    @cached_property
    def hparams(self) -> Mend | None:
        """All at once, since what one means depends on others."""
        keys = hparam_keys(self.model, self.derived.source)
        return self.keys(*(key for key in keys if key.name != k.CONTEXT_LENGTH.name))

    def lost_tensors(self) -> Mend | None:
        if self._doubts is None:
            return None
        return self.tensors(*(name for name in self.derived.expected if name not in self.model.tensors))

    def tensors(self, *names: str) -> Mend | None:
        if not names or self._doubts is None or self._doubts.intersection(names):
            return None
        return self._of_tensors.setdefault(names, Mend("taken from the source", partial(self._put, names)))

    def _put(self, names: Iterable[str]) -> list[Edit]:
        return [PutTensor(tensor_from_source(self.derived, name)) for name in names]

    def dropping(self, name: str) -> Mend | None:
        """Never of weights that llama.cpp would use, or of a bundled encoder: they may exist nowhere else."""
        if self._doubts is None or not name.startswith("blk.") or self.derived.has_a_place_for(name):
            return None
        return Mend("dropped, since the source has no such tensor", (DropTensor(name),))

    def for_subject(self, subject: str) -> Mend | None:
        """For a key, a tensor or a block in which a rule about the file alone found a fault."""
        derived, stored = self.derived, self.model.tensors
        view, name = derived.source.view, subject.partition("[")[0]
        if key := next((key for key in view.architecture.keys.values() if view.full_name(key) == name), None):
            is_shared = not name.startswith("tokenizer.") and key.name != k.CONTEXT_LENGTH.name
            return self.hparams if is_shared else self.keys(key)
        if name.startswith(CHAT_TEMPLATE):
            return self.named(name) if name in derived.source.metadata else None
        if self._doubts is None:
            return None
        if name in derived.laid_out:
            return self.tensors(name) if name not in stored or name in self._wrong else None
        if not name.startswith("blk.") or any(each.startswith(f"{name}.") for each in stored):
            return None
        # An MTP block's tensors are not all under its prefix.
        slots = derived.source.slots
        outside = [each for each, slot in slots.items() if slot.mtp and slot.block is None and each not in stored]
        inside = [each for each in derived.laid_out if each.startswith(f"{name}.")]
        return self.tensors(*inside, *outside) if inside else None

    @cached_property
    def _wrong(self) -> set[str]:
        derived = self.derived
        misfits = {name for name in derived.expected if not derived.fits(name)}
        return misfits | {each.name for each in derived.measures if each.is_different}


def together(first: Mend | None, second: Mend | None) -> Mend | None:
    return Mend(first.says, lambda: (*first.make(), *second.make())) if first and second else first or second


@dataclass(frozen=True)
class Comparison:
    """What the rules about a source are given."""

    derived: Derivation
    mends: Mends
