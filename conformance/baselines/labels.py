"""Name findings after the shipped defects that they are like, on any llama.cpp build. A label excuses nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gguf_conformance.reports import Finding, Result, Severity, State, TargetInfo

from .against import REASONS
from .baseline_file import Baseline
from .change import UNCOVERED
from .general import GENERAL
from .marking import Entries, describing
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
    is_a_remark = finding.severity is Severity.INFO and finding.state is not State.FIXED
    if is_a_remark or finding.defect not in (None, *REASONS):
        return [finding]
    listed = entries.of_case(finding.rule, case)
    # No baseline could list these. A new finding gets no such guess, which would make it look old.
    elsewhere = entries.of_rule(finding.rule) if finding.defect in (GENERAL, UNCOVERED) else []
    groups = defaultdict(list)
    for item in finding.items:
        hits = describing(listed, item)
        if not hits and len({entry.defect.id for entry in describing(elsewhere, item)}) == 1:
            hits = describing(elsewhere, item)
        groups[hits[0].defect.id if hits else None].append(item)
    return [replace(finding, items=tuple(items), label=label) for label, items in groups.items()]
