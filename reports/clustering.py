"""Tell which findings have one cause, where no defect is named for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from .model import Finding, Item, Report, Result, Severity, State
from .naming import architecture_of
from .symptoms import CRASHED

# What a damaged file leads to, in the order in which a case meets it.
EFFECTS = {
    "resave.reload": 1,
    "quantize.reload": 1,
    "split.load": 1,
    "resave.runtime-hparam": 2,
    "resave.outputs": 3,
    "split.outputs": 3,
}
# Loading and running never touch these, so they explain none of the effects.
INERT = ("diff.chat-template", "diff.metadata")
# One damaged key or tensor shows under any of these, depending on what the architecture needs it for.
_ABOUT_THE_FILE = ("diff.", "keys.", "resave.reload")


class Occurrence(NamedTuple):
    result: Result
    finding: Finding


def cluster(report: Report, found: Iterable[tuple[Result, list[Finding]]]) -> Iterator[list[Occurrence]]:
    """The occurrences of each cause, with its best example first."""
    if report.command == "run":
        return _clusters(report, [chain for result, findings in found for chain in _chains(result, findings)])
    return _clusters(report, [[Occurrence(result, each)] for result, findings in found for each in findings])


def follows_new_damage(report: Report) -> Callable[[Result, Finding], bool]:
    """A test for an uncovered finding: its case has new damage, and in other cases the same finding is a new effect."""
    new_effects = {
        mark
        for result in report.results
        for finding in result.findings
        if finding.state is State.NEW and finding.rule in EFFECTS and not finding.label
        for mark in _marks(report, result, finding)
    }

    def follows(result: Result, finding: Finding) -> bool:
        is_suspect = finding.rule in EFFECTS and not finding.label and any(map(_is_new_damage, result.findings))
        return is_suspect and not new_effects.isdisjoint(_marks(report, result, finding))

    return follows


def _is_new_damage(finding: Finding) -> bool:
    is_new_error = finding.state is State.NEW and finding.severity is Severity.ERROR
    return is_new_error and not finding.label and finding.rule not in (*EFFECTS, *INERT)


def general_subject(report: Report, result: Result, item: Item) -> str:
    """Without the architecture and block number, cases with one cause fall together."""
    architecture = architecture_of(report, result)
    return re.sub(r"(?<=\.)\d+(?=\.)", "N", item.subject.removeprefix(f"{architecture}." if architecture else ""))


def _chains(result: Result, findings: list[Finding]) -> list[list[Occurrence]]:
    """One case's findings: each that starts something, followed by those that it accounts for."""
    chains: list[list[Finding]] = []
    for finding in sorted(findings, key=lambda each: (EFFECTS.get(each.rule, 0), _is_a_changed_default(each))):
        subjects = {item.subject for item in finding.items}
        open_chains = [
            chain
            for chain in chains
            if Severity.WARNING not in (chain[0].severity, finding.severity) and chain[0].rule != finding.rule
        ]
        fitting = [chain for chain in open_chains if any(item.subject in subjects for item in chain[0].items)]
        if finding.rule in EFFECTS:
            fitting += [chain for chain in open_chains if chain[0].rule not in INERT]
        elif _is_a_changed_default(finding):
            fitting += [chain for chain in open_chains if chain[0].rule == "diff.hparam-lost"]
        if fitting:
            fitting[0].append(finding)
        else:
            chains.append([finding])
    return [[Occurrence(result, finding) for finding in chain] for chain in chains]


def _is_a_changed_default(finding: Finding) -> bool:
    """An hparam that the original leaves out takes its value from others, and so changes when one of those is lost."""
    return finding.rule == "diff.hparam-changed" and all(item.expected is None for item in finding.items)


def _clusters(report: Report, chains: list[list[Occurrence]]) -> Iterator[list[Occurrence]]:
    """Each chain goes with those that share the most widespread of its marks."""
    marks = [_marks(report, *chain[0]) for chain in chains]
    counts = Counter(mark for each in marks for mark in each)
    rank = {mark: place for place, (mark, _) in enumerate(counts.most_common())}
    clusters = defaultdict(list)
    for chain, own in zip(chains, marks, strict=True):
        clusters[min(own, key=rank.__getitem__)].append(chain)
    for members in clusters.values():
        rules = Counter(chain[0].finding.rule for chain in members)
        members.sort(key=lambda chain: (chain[0].finding.rule in EFFECTS, -rules[chain[0].finding.rule]))
        yield [occurrence for chain in members for occurrence in chain]


def _marks(report: Report, result: Result, finding: Finding) -> list[Hashable]:
    """What a finding may have in common with another of the same cause."""
    subjects = [general_subject(report, result, item) for item in finding.items]
    if report.command != "run":
        return [(finding.rule, finding.severity, frozenset(subjects))]
    if finding.severity is Severity.WARNING or not subjects:
        return [(finding.rule, finding.severity)]
    if finding.rule == "target.unsupported":
        return [(finding.rule, finding.message)]
    family = _ABOUT_THE_FILE if finding.rule.startswith(_ABOUT_THE_FILE) else finding.rule
    # Crashes at one step differ by their signal and by where they happen.
    places = ((item.kind, item.backtrace) if item.actual == CRASHED else None for item in finding.items)
    return list(dict.fromkeys((family, *each) for each in zip(subjects, places, strict=True)))
