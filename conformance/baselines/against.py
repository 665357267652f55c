"""Judge a run by an earlier one: only what is new since then fails."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gguf_conformance.reports import BaselineInfo, Finding, Report, Result, Severity, State, Status
from gguf_conformance.reports.json_format import well_formed
from gguf_conformance.reports.model import status_of

from ..errors import ConformanceError
from ..suites.support import support_is_kept

_DEFECT = "earlier"


def apply_earlier(earlier: Report, name: str, results: Sequence[Result]) -> tuple[list[Result], BaselineInfo]:
    before = {result.id: result for result in earlier.results}
    if not any(well_formed(result.id) in before for result in results):
        raise ConformanceError(f"{name} has none of this run's cases, so there is nothing to compare with")
    marked = [_mark(result, old) if (old := before.get(well_formed(result.id))) else result for result in results]
    return marked, BaselineInfo(name=name, defects={_DEFECT: "The earlier report has these findings too."})


def _problems(result: Result) -> list[Finding]:
    return [finding for finding in result.findings if finding.severity is not Severity.INFO]


def _subjects(result: Result) -> set[tuple[str, str]]:
    return {(finding.rule, well_formed(item.subject)) for finding in _problems(result) for item in finding.items}


def _mark(result: Result, old: Result) -> Result:
    known, findings = _subjects(old), []
    for finding in (*result.findings, *(support_is_kept(result) if old.is_judged else ())):
        parts = defaultdict(list)
        for item in finding.items:
            parts[(finding.rule, well_formed(item.subject)) in known].append(item)
        for is_known, items in parts.items():
            part = replace(finding, items=tuple(items))
            findings.append(replace(part, state=State.KNOWN, defect=_DEFECT) if is_known else part)
    if not result.is_judged:
        return replace(result, findings=tuple(findings))
    status, remaining = status_of(findings), _subjects(result)
    # A case that now fails earlier, before its files are compared, has fixed nothing.
    if status is not Status.FAIL or (result.tensors and not _stops_earlier(findings)):
        for finding in _problems(old):
            if gone := tuple(item for item in finding.items if (finding.rule, item.subject) not in remaining):
                findings.append(replace(finding, severity=Severity.INFO, state=State.FIXED, items=gone, defect=_DEFECT))
    return replace(result, status=status, findings=tuple(findings))


def _stops_earlier(findings: Sequence[Finding]) -> bool:
    return any(finding.rule.endswith(".reload") and finding.state is State.NEW for finding in findings)
