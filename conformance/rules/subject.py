"""A model under judgement, with what several rules need worked out once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..architectures import Key, KeyFault, Shape, Slot, Use
from ..architectures.inventory import slots
from ..architectures.registry import is_declared, shape_of
from ..container import Model
from .rule import Blocked
from .shards import is_complete

UNDECLARED = "the architecture is not known"


@dataclass(frozen=True)
class Subject:
    model: Model

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.model)

    @cached_property
    def key_faults(self) -> list[KeyFault]:
        """One for each faulty key, however many others depend on it."""
        faults = []
        for key in self.shape.architecture.keys.values():
            try:
                self.shape[key]
            except KeyFault as fault:
                faults.append(fault)
        _, sizing_faults = self._inventory
        return list({fault.subject: fault for fault in (*sizing_faults, *faults)}.values())

    @property
    def slots(self) -> dict[str, Slot]:
        if not is_complete(self.model):
            raise Blocked("shards are missing")
        if not is_declared(self.shape):
            raise Blocked(UNDECLARED)
        found, faults = self._inventory
        if faults:
            raise Blocked(f"the tensors' shapes depend on {faults[0].subject}")
        return found

    @cached_property
    def _inventory(self) -> tuple[dict[str, Slot], list[KeyFault]]:
        """The slots, or the faulty keys that keep them from being worked out."""
        # A shape of its own, which has then consulted only the keys that size tensors.
        shape = shape_of(self.model)
        try:
            found = {slot.name: slot for slot in slots(shape)}
        except KeyFault as fault:
            return {}, [fault]
        tensors = self.model.tensors
        if not any(name in tensors and 0 in slot.shape and tensors[name].element_count for name, slot in found.items()):
            return found, []
        # The loader takes an absent head count or width for 0, and then complains of a tensor's shape.
        message = "absent, so the loader takes it for 0 and refuses the tensors' shapes"
        return found, [
            KeyFault("missing", shape.full_name(key), message, key.type_label)
            for key in shape.consulted
            if key.use is Use.MINIMAL and key.default == 0 and shape.reads(key) and shape.stored(key) is None
        ]

    def effective(self, key: Key[Any]) -> Any:
        """A key's effective value, or None if it is faulty."""
        try:
            return self.shape[key]
        except KeyFault:
            return None
