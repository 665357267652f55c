"""Group findings by cause, across results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from .case_id import CaseId
from .clustering import EFFECTS, Occurrence, cluster, follows_new_damage, general_subject
from .display import listed, plural
from .model import Finding, Report, Result, Severity, State
from .naming import defect_of, is_past, message_of, reasons

_MOST_NAMES = 3


class Standing(StrEnum):
    """The part of a report that a finding goes in."""

    NEW = "new"
    UNCOVERED = "uncovered"
    FIXED = "fixed"
    KNOWN = "known"


def standing_of(finding: Finding) -> Standing | None:
    """None for a remark."""
    if finding.severity is Severity.INFO and finding.state is not State.FIXED:
        return None
    return Standing.UNCOVERED if finding.uncovered else Standing(finding.state.value)


class Effect(NamedTuple):
    example: Finding
    cases: int

    @property
    def text(self) -> str:
        """What follows the name of its rule."""
        message = message_of(self.example)
        subjects = listed([item.subject for item in self.example.items if item.subject not in message], 1)
        return f"in {plural(self.cases, 'case')}: {message}" + (f" ({subjects})" if subjects else "")


@dataclass(frozen=True)
class Cause:
    """The findings of one defect or, where none is named, those about one subject with what they lead to."""

    # The first is the example.
    occurrences: tuple[Occurrence, ...]
    defect: str | None = None
    reason: str | None = None
    # What the example's rule is about, without architectures and block numbers, and in how many cases. Widest first.
    subjects: tuple[tuple[str, int], ...] = ()

    @property
    def example(self) -> Result:
        return self.occurrences[0].result

    @property
    def finding(self) -> Finding:
        return self.occurrences[0].finding

    @property
    def name(self) -> str:
        return self.defect or self.finding.rule

    @property
    def is_warning(self) -> bool:
        return self.finding.severity is Severity.WARNING

    @cached_property
    def results(self) -> list[Result]:
        return _results_of(self.occurrences)

    @property
    def mended(self) -> set[str]:
        """The ids of the cases that had it in the earlier report, and now do not."""
        return {result.id for result, finding in self.occurrences if is_past(finding)}

    @cached_property
    def alone(self) -> list[Result]:
        """The cases that have an error of this cause and of no other."""
        own = Counter(result.id for result, finding in self.occurrences if finding.severity is Severity.ERROR)
        return [
            result
            for result in self.results
            if 0 < own[result.id] == sum(each.severity is Severity.ERROR for each in result.findings)
        ]

    @cached_property
    def effects(self) -> list[Effect]:
        """One for each other rule."""
        by_rule = defaultdict(list)
        for each in self.occurrences:
            by_rule[each.finding.rule].append(each)
        others = sorted((rule for rule in by_rule if rule != self.finding.rule), key=lambda rule: EFFECTS.get(rule, 0))
        return [Effect(by_rule[rule][0].finding, len(_results_of(by_rule[rule]))) for rule in others]

    @property
    def spread(self) -> str:
        """What the cases have in common, which for a run is the first hint at the cause."""
        ids = [CaseId.parse(result.id) for result in self.results]
        architectures, variants = Counter(each.architecture for each in ids), Counter(each.variant for each in ids)
        return f"in {_most_common(architectures, 'architecture')} and {_most_common(variants, 'variant')}"

    @property
    def about(self) -> str:
        """The subjects, each with its number of cases unless all have it."""
        names = [name if n == len(self.results) else f"{name} ({plural(n, 'case')})" for name, n in self.subjects]
        return listed(names, _MOST_NAMES)


Parts = Mapping[Standing, Sequence[Cause]]


def _results_of(occurrences: Iterable[Occurrence]) -> list[Result]:
    return list({result.id: result for result, _ in occurrences}.values())


def _most_common(counts: Counter[str], noun: str) -> str:
    return f"{plural(len(counts), noun)} ({listed([name for name, _ in counts.most_common()], _MOST_NAMES)})"


def count_cases(causes: Iterable[Cause]) -> int:
    return len({result.id for cause in causes for result in cause.results})


def find_causes(report: Report, standing: Standing = Standing.NEW) -> list[Cause]:
    """Defects are in the order of their harm, and the other causes have errors first and the widest first.

    Among what is new or uncovered those others lead, since nobody has seen them yet.
    """
    follows = follows_new_damage(report)
    by_defect, unnamed = defaultdict(list), []
    for result in report.results:
        findings = [
            each
            for each in result.findings
            if standing is (Standing.NEW if each.uncovered and follows(result, each) else standing_of(each))
        ]
        for finding in findings:
            if defect := defect_of(report, finding):
                by_defect[defect].append(Occurrence(result, finding))
        unnamed.append((result, [each for each in findings if not defect_of(report, each)]))
    known = reasons(report)
    rank = {defect: place for place, defect in enumerate(known)}
    named = [
        _cause(report, sorted(by_defect[defect], key=_is_no_example), defect, known.get(defect))
        for defect in sorted(by_defect, key=lambda defect: rank.get(defect, len(rank)))
    ]
    others = [_cause(report, occurrences) for occurrences in cluster(report, unnamed)]
    others.sort(key=lambda cause: (cause.is_warning, -len(cause.results)))
    return others + named if standing in (Standing.NEW, Standing.UNCOVERED) else named + others


def all_causes(report: Report) -> dict[Standing, list[Cause]]:
    return {standing: find_causes(report, standing) for standing in Standing}


def remaining_of(parts: Parts) -> list[Cause]:
    """The causes that still occur."""
    return [cause for standing, causes in parts.items() if standing is not Standing.FIXED for cause in causes]


def _is_no_example(occurrence: Occurrence) -> tuple[bool, bool]:
    return occurrence.finding.severity is Severity.WARNING, occurrence.finding.rule in EFFECTS


def _cause(report: Report, found: list[Occurrence], defect: str | None = None, reason: str | None = None) -> Cause:
    rule = found[0].finding.rule
    pairs = dict.fromkeys(
        (result.id, general_subject(report, result, item))
        for result, finding in found
        if finding.rule == rule
        for item in finding.items
    )
    return Cause(tuple(found), defect, reason, tuple(Counter(subject for _, subject in pairs).most_common()))
