"""Pair the tensors of two models, with their hashes."""

from dataclasses import dataclass

from ..architectures.slot import significant
from ..container import Model, TensorInfo
from ..rules.rule import Problem


@dataclass(frozen=True)
class TensorPair:
    name: str
    before: TensorInfo | None
    after: TensorInfo | None
    before_sha256: str | None
    after_sha256: str | None

    @property
    def same_form(self) -> bool:
        if self.before is None or self.after is None:
            return False
        same_shape = significant(self.before.shape) == significant(self.after.shape)
        return same_shape and self.before.type_id == self.after.type_id

    @property
    def identical(self) -> bool:
        return self.same_form and self.before_sha256 == self.after_sha256

    @property
    def changes(self) -> str | None:
        """What differs, if both models have the tensor. Another type always has other bytes."""
        if self.before is None or self.after is None or self.identical:
            return None
        is_retyped = self.before.type_id != self.after.type_id
        aspects = {
            "shape": significant(self.before.shape) != significant(self.after.shape),
            "type": is_retyped,
            "data": not is_retyped and self.before_sha256 != self.after_sha256,
        }
        return " and ".join(name for name, differs in aspects.items() if differs)

    def problem(self, message: str) -> Problem:
        before, after = (info and f"{info.type_name} {list(info.shape)}" for info in (self.before, self.after))
        if self.same_form:
            before, after = self.before_sha256, self.after_sha256
        return Problem(
            self.name, before, after, message, None, self.before_sha256, self.after_sha256, kind=self.changes
        )


def pair_tensors(a: Model, b: Model) -> list[TensorPair]:
    before, after = a.tensor_hashes, b.tensor_hashes
    return [
        TensorPair(name, a.tensors.get(name), b.tensors.get(name), before.get(name), after.get(name))
        for name in before | after
    ]
