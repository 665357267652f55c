"""What rules found, and which could not run. Every judged result is made from one, so neither half can get lost."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from gguf_conformance.reports import Deviation, Finding, Outputs, Result, TensorCounts, TensorHashes
from gguf_conformance.reports.model import status_of

from ..architectures import KeyFault
from .mend import Mend
from .rule import Blocked, Problem, Rule

T = TypeVar("T")


@dataclass(frozen=True)
class Offer:
    """A mend, and the item of a finding that it is for."""

    rule: str
    message: str
    subject: str
    mend: Mend
    needs_source: bool = False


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
    tensor_errors: dict[str, float] | None = None
    # They may hold on to the model, so a result has none of them.
    offers: list[Offer] = field(default_factory=list)

    def run(self, rules: Iterable[Rule[T]], subject: T) -> Self:
        for each in rules:
            try:
                self.note(each, each.function(subject))
            except Blocked as reason:
                self.blocked[each.id] = str(reason)
            except KeyFault as fault:
                self.blocked[each.id] = f"{fault.subject} is faulty"
        return self

    def note(self, rule: Rule[Any], problems: Iterable[Problem]) -> Self:
        problems = list(problems)
        self.findings += rule.report(problems)
        self.offers += [
            Offer(rule.id, each.message or rule.says, each.item().subject, each.mend) for each in problems if each.mend
        ]
        return self

    def with_repairable_marked(self) -> "Judgement":
        """A finding is repairable if each of its items has a mend."""
        mended = {(offer.rule, offer.message, offer.subject) for offer in self.offers}
        alone = {(offer.rule, offer.message, offer.subject) for offer in self.offers if not offer.needs_source}

        def marked(finding: Finding) -> Finding:
            items = {(finding.rule, finding.message, item.subject) for item in finding.items}
            if not items or not items <= mended:
                return finding
            return replace(finding, repairable=True, needs_source=None if items <= alone else True)

        return replace(self, findings=[marked(finding) for finding in self.findings])

    def from_a_source(self) -> "Judgement":
        return replace(self, offers=[replace(offer, needs_source=True) for offer in self.offers])

    def block(self, rules: Iterable[Rule[Any]], reason: str) -> Self:
        self.blocked |= dict.fromkeys((each.id for each in rules), reason)
        return self

    def add(self, other: "Judgement") -> Self:
        """A finding that both have counts once. The other's tensors, if it compared any, replace these."""
        self.findings += [each for each in other.findings if each not in self.findings]
        self.blocked |= other.blocked
        self.offers += other.offers
        if other.tensors:
            self.tensors, self.hashes, self.tensor_errors = other.tensors, other.hashes, other.tensor_errors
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
            tensor_errors=self.tensor_errors,
        )
