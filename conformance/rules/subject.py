"""A model under judgement, with what several rules need worked out once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ..architectures import Key, KeyFault, ModelView, Slot
from ..architectures.graph import Layer, breaches, layers_of
from ..architectures.inventory import slots
from ..architectures.registry import is_declared, view_of
from ..architectures.view import Breach
from ..container import Model
from .diagnosis import blame_keys
from .rule import Blocked
from .shards import is_complete

T = TypeVar("T")

UNDECLARED = "the architecture is not known"


@dataclass(frozen=True)
class Subject:
    model: Model

    @cached_property
    def view(self) -> ModelView:
        return view_of(self.model)

    @cached_property
    def key_faults(self) -> list[KeyFault]:
        """One for each faulty key, however many others depend on it."""
        *_, sizing_faults = self._inventory
        return self.faults_of(self.view.architecture.keys.values(), sizing_faults)

    def faults_of(self, keys: Iterable[Key[Any]], known: Iterable[KeyFault] = ()) -> list[KeyFault]:
        faults = {fault.subject: fault for fault in known}
        for key in keys:
            try:
                self.view[key]
            except KeyFault as fault:
                faults[fault.subject] = fault.detached()
        return list(faults.values())

    @property
    def slots(self) -> dict[str, Slot]:
        if not is_complete(self.model):
            raise Blocked("shards are missing")
        if not is_declared(self.view):
            raise Blocked(UNDECLARED)
        _, found, faults = self._inventory
        if faults:
            raise Blocked(f"the tensors' shapes depend on {faults[0].subject}")
        return found

    @cached_property
    def layers(self) -> list[Layer]:
        return layers_of(self.view, self.slots.values())

    @cached_property
    def breaches(self) -> list[Breach]:
        found, (view, *_) = self.slots, self._inventory
        return breaches(view, found.values())

    @cached_property
    def _inventory(self) -> tuple[ModelView, dict[str, Slot], list[KeyFault]]:
        """The slots and the view that gave them, or the faulty keys that keep them from being worked out."""
        # A view of its own, which has then consulted only the keys that size tensors.
        view = view_of(self.model)
        try:
            found = {slot.name: slot for slot in slots(view)}
        except KeyFault as fault:
            return view, {}, [fault.detached()]
        if not is_complete(self.model) or not is_declared(view):
            return view, found, []
        return view, found, blame_keys(self.model, view, found)

    def needs(self, key: Key[T]) -> T:
        """A key's effective value, for a rule that cannot run without it."""
        try:
            return self.view[key]
        except KeyFault as fault:
            raise Blocked(f"{fault.subject} is faulty") from None

    def effective(self, key: Key[Any]) -> Any:
        """A key's effective value, or None if it is faulty."""
        try:
            return self.view[key]
        except KeyFault:
            return None
