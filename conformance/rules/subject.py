"""A model under judgement, with what several rules need worked out once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..architectures import Key, KeyFault, Shape, Slot
from ..architectures.inventory import slots
from ..architectures.registry import is_declared, shape_of
from ..container import Model
from .rule import Blocked
from .shards import is_complete


@dataclass(frozen=True)
class Subject:
    model: Model

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.model)

    @cached_property
    def key_faults(self) -> list[KeyFault]:
        """One for each faulty key, however many others depend on it."""
        if self.model.path in self.model.missing:
            raise Blocked("the first shard, which holds the keys, is missing")
        if not is_declared(self.shape):
            raise Blocked("the architecture is not known")
        faults: dict[str, KeyFault] = {}
        for key in self.shape.architecture.keys.values():
            try:
                self.shape[key]
            except KeyFault as fault:
                faults.setdefault(fault.subject, fault)
        if isinstance(self._slots, KeyFault):
            faults.setdefault(self._slots.subject, self._slots)
        return list(faults.values())

    @property
    def slots(self) -> dict[str, Slot]:
        if not is_complete(self.model):
            raise Blocked("shards are missing")
        if not is_declared(self.shape):
            raise Blocked("the architecture is not known")
        if isinstance(self._slots, KeyFault):
            raise Blocked(f"the tensors' shapes depend on {self._slots.subject}")
        return self._slots

    @cached_property
    def _slots(self) -> dict[str, Slot] | KeyFault:
        try:
            return {slot.name: slot for slot in slots(self.shape)}
        except KeyFault as fault:
            return fault

    def effective(self, key: Key[Any]) -> Any:
        """A key's effective value, or None if it is faulty."""
        try:
            return self.shape[key]
        except KeyFault:
            return None
