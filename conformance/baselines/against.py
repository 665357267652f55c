"""Judge a run by an earlier one: only what is new since then fails."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gguf_conformance.reports import BaselineInfo, CaseId, Finding, Report, Result, Severity, State, Status
from gguf_conformance.reports.json_format import well_formed
from gguf_conformance.reports.model import status_of

from ..compare.drift import Drift, outputs_are_as_before
from ..errors import ConformanceError
from ..rules.judgement import Judgement
from ..suites.support import support_is_kept

_DEFECT = "earlier"
_UNGATED = "new-suite"
_REASONS = {
    _DEFECT: "The earlier report has these findings too.",
    _UNGATED: "The earlier report has nothing of this suite, so these findings may be old.",
}
# Every release has had these suites. A report without one was made by another selection, and excuses nothing.
_ORIGINAL_SUITES = ("load", "resave", "quantize", "split", "reject", "convert")


def apply_earlier(
    earlier: Report, name: str, results: Sequence[Result]
) -> tuple[list[Result], BaselineInfo, list[str]]:
    """Also gives notes on what the report holds nothing for."""
    before = {result.id: result for result in earlier.results}
    covered = {*_ORIGINAL_SUITES, *(CaseId.parse(each).suite for each in before)}
    suites = [CaseId.parse(result.id).suite for result in results]
    if covered.intersection(suites) and not any(well_formed(result.id) in before for result in results):
        raise ConformanceError(f"{name} has none of this run's cases, so there is nothing to compare with")
    marked = []
    for result, suite in zip(results, suites, strict=True):
        if old := before.get(well_formed(result.id)):
            marked.append(_with_drift(_mark(result, old), old, name))
        else:
            marked.append(result if suite in covered else _excused(result))
    notes = [
        f"{name} holds nothing of the suite {each}, so its findings do not fail the run"
        for each in suites
        if each not in covered
    ]
    uncompared = (result.blocked.get(outputs_are_as_before.id) for result in marked if result.blocked)
    notes += [f"some outputs were not compared: {reason}" for reason in uncompared if reason]
    reasons = {defect: reason for defect, reason in _REASONS.items() if defect == _DEFECT or set(suites) - covered}
    return marked, BaselineInfo(name=name, defects=reasons), list(dict.fromkeys(notes))


def _excused(result: Result) -> Result:
    findings = tuple(
        each if each.severity is Severity.INFO else replace(each, state=State.KNOWN, defect=_UNGATED)
        for each in result.findings
    )
    return replace(result, status=status_of(findings) if result.is_judged else result.status, findings=findings)


def _with_drift(result: Result, old: Result, name: str) -> Result:
    if not result.is_judged or not (result.outputs or old.outputs):
        return result
    try:
        drift = Judgement().run([outputs_are_as_before], Drift(old.outputs, result.outputs))
    except ValueError as error:
        raise ConformanceError(f"{name} has a damaged sketch in {old.id}: {error}") from None
    findings, blocked = (*result.findings, *drift.findings), {**(result.blocked or {}), **drift.blocked}
    return replace(result, status=status_of(findings), findings=findings, blocked=blocked or None)


def _problems(result: Result) -> list[Finding]:
    """That the earlier outputs had themselves moved, from those of a run before, is no excuse and no defect."""
    serious = (finding for finding in result.findings if finding.severity is not Severity.INFO)
    return [finding for finding in serious if finding.rule != outputs_are_as_before.id]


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
