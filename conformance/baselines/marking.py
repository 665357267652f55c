"""Mark the findings that a baseline knows, item by item."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from gguf_conformance.reports import BaselineInfo, Finding, Item, Result, Severity, State, Status
from gguf_conformance.reports.model import status_of

from ..catalogue import all_rules
from ..errors import ConformanceError
from ..globs import matches
from ..suites.support import support_is_kept
from .baseline_file import Baseline, Defect


@dataclass(frozen=True, eq=False)
class _Entry:
    defect: Defect
    cases: tuple[str, ...]
    rule: str
    subject: str


def validate(baseline: Baseline) -> None:
    rules = all_rules()
    for entry in _entries(baseline):
        if entry.rule not in rules:
            raise ConformanceError(
                f"{baseline.name}: defect '{entry.defect.id}' names the rule '{entry.rule}', which does not exist; "
                "see `gguf-conformance list rules`"
            )


def apply_baseline(
    baseline: Baseline, results: Sequence[Result], ran_all: Callable[[str], bool] | None = None
) -> list[Result]:
    """`ran_all` is given for results of our own cases, and says whether every case under a glob was run."""
    entries = list(_entries(baseline))
    by_rule = defaultdict(list)
    for entry in entries:
        by_rule[entry.rule].append(entry)
    used: set[_Entry] = set()
    marked = []
    for result in results:
        findings = []
        for finding in (*result.findings, *(support_is_kept(result) if ran_all else ())):
            applicable = [entry for entry in by_rule[finding.rule] if matches(result.id, entry.cases)]
            findings += _split(finding, applicable, used)
        status = status_of(findings) if result.is_judged else result.status
        marked.append(replace(result, status=status, findings=tuple(findings)))
    for entry in entries:
        if ran_all and entry not in used and not entry.defect.cpu_dependent and all(map(ran_all, entry.cases)):
            _mark_fixed(marked, entry)
    return marked


def baseline_info(baseline: Baseline, results: Sequence[Result]) -> BaselineInfo:
    used = {finding.defect for result in results for finding in result.findings}
    return BaselineInfo(
        name=baseline.name, defects={each.id: each.reason for each in baseline.defects if each.id in used}
    )


def _entries(baseline: Baseline) -> Iterator[_Entry]:
    for defect in baseline.defects:
        for match in defect.matches:
            for rule_id, subjects in match.subjects.items():
                yield from (_Entry(defect, match.cases, rule_id, subject) for subject in subjects)


def _split(finding: Finding, entries: list[_Entry], used: set[_Entry]) -> list[Finding]:
    """A finding for the new items, and one for those of each known defect."""
    groups: dict[str | None, list[Item]] = defaultdict(list)
    for item in finding.items:
        hits = [entry for entry in entries if matches(item.subject, [entry.subject])]
        used.update(hits)
        groups[hits[0].defect.id if hits else None].append(item)
    return [
        replace(finding, items=tuple(items), state=State.KNOWN if defect else State.NEW, defect=defect)
        for defect, items in groups.items()
    ]


def _mark_fixed(results: list[Result], entry: _Entry) -> None:
    covered = [index for index, result in enumerate(results) if matches(result.id, entry.cases)]
    judged = [index for index in covered if results[index].is_judged]
    # A case that broke earlier, or in our own code, may never have reached the defect.
    if judged and all(results[index].status not in (Status.ERROR, Status.FAIL) for index in covered):
        message = f"the baseline lists this under '{entry.defect.id}', and it no longer happens; remove it"
        fixed = Finding(
            rule=entry.rule,
            severity=Severity.INFO,
            state=State.FIXED,
            message=message,
            items=(Item(subject=entry.subject),),
            defect=entry.defect.id,
        )
        results[judged[0]] = replace(results[judged[0]], findings=(*results[judged[0]].findings, fixed))
