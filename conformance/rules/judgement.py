"""What rules found, and which could not run. Every judged result is made from one, so neither half can get lost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from gguf_conformance.reports import Deviation, Finding, Outputs, Result, TensorCounts, TensorHashes
from gguf_conformance.reports.model import status_of

from ..architectures import KeyFault
from .rule import Blocked, Rule

T = TypeVar("T")


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    # The reason for each rule that could not run.
    blocked: dict[str, str] = field(default_factory=dict)
    # Where two sets of tensors were compared.
    tensors: TensorCounts | None = None
    hashes: tuple[TensorHashes, ...] | None = None
    compared: dict[str, bool] | None = None
    outputs: Outputs | None = None
    deviations: dict[str, Deviation] | None = None

    def run(self, rules: Iterable[Rule[T]], subject: T) -> Self:
        for each in rules:
            try:
                self.findings += each(subject)
            except Blocked as reason:
                self.blocked[each.id] = str(reason)
            except KeyFault as fault:
                self.blocked[each.id] = f"{fault.subject} is faulty"
        return self

    def block(self, rules: Iterable[Rule[Any]], reason: str) -> Self:
        self.blocked |= dict.fromkeys((each.id for each in rules), reason)
        return self

    def add(self, other: "Judgement") -> Self:
        """A finding that both have counts once. The other's tensors, if it compared any, replace these."""
        self.findings += [each for each in other.findings if each not in self.findings]
        self.blocked |= other.blocked
        if other.tensors:
            self.tensors, self.hashes = other.tensors, other.hashes
        return self

    def result(self, name: str, *, reason: str | None = None, with_hashes: bool = False) -> Result:
        return Result(
            id=name,
            status=status_of(self.findings),
            reason=reason,
            tensors=self.tensors,
            findings=tuple(self.findings),
            compared=self.compared,
            blocked=self.blocked or None,
            hashes=self.hashes if with_hashes else None,
            outputs=self.outputs,
            deviations=self.deviations,
        )
