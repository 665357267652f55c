"""Name findings after the shipped defects that they are like, on any llama.cpp build. A label excuses nothing."""

from collections.abc import Sequence
from dataclasses import replace

from gguf_conformance.reports import Finding, Item, Result, TargetInfo
from gguf_conformance.reports.causes import standing_of
from gguf_conformance.reports.naming import EXCUSES, GENERAL, UNCOVERED

from .baseline_file import Baseline
from .marking import Entries, describing, parts_of
from .shipped import PINNED_TARGET, pinned_baseline


def labelling_baseline(target: TargetInfo) -> Baseline | None:
    return pinned_baseline() if target.name in (PINNED_TARGET.name, "llama.cpp") else None


def with_labels(shipped: Baseline, results: Sequence[Result]) -> list[Result]:
    entries = Entries(shipped)
    return [
        replace(result, findings=tuple(part for each in result.findings for part in _parts(each, result.id, entries)))
        for result in results
    ]


def labels_in(shipped: Baseline, results: Sequence[Result]) -> dict[str, str]:
    used = {finding.label for result in results for finding in result.findings}
    return {defect.id: defect.reason for defect in shipped.defects if defect.id in used}


def _parts(finding: Finding, case: str, entries: Entries) -> list[Finding]:
    if standing_of(finding) is None or finding.defect not in (None, *EXCUSES):
        return [finding]
    listed = entries.of_case(finding.rule, case)
    # No baseline could list these. A new finding gets no such guess, which would make it look old.
    elsewhere = entries.of_rule(finding.rule) if finding.defect in (GENERAL, UNCOVERED) else []

    def label_of(item: Item) -> str | None:
        if hits := describing(listed, item):
            return hits[0].defect.id
        guesses = {entry.defect.id for entry in describing(elsewhere, item)}
        return guesses.pop() if len(guesses) == 1 else None

    return [replace(part, label=label) for label, part in parts_of(finding, label_of).items()]
