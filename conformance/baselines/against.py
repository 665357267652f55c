"""Judge a run by an earlier one: only what is new since then fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from gguf_conformance.reports import BaselineInfo, CaseId, Finding, Item, Report, Result, Severity, State
from gguf_conformance.reports.display import plural
from gguf_conformance.reports.json_format import well_formed
from gguf_conformance.reports.model import status_of
from gguf_conformance.reports.naming import EARLIER, GENERAL, NEW_SUITE, UNCOVERED

from ..compare.drift import Drift, outputs_are_as_before
from ..errors import ConformanceError
from ..rules.judgement import Judgement
from .change import Change
from .general import GeneralDefects
from .marking import parts_of, with_support
from .steps import Sighting, sighting_of

REASONS = {
    EARLIER: "The earlier report has these findings too.",
    UNCOVERED: "In the earlier report these cases never reached this step, so these findings may be old.",
    GENERAL: "The earlier report lacks these cases, and has these findings across architectures.",
    NEW_SUITE: "The earlier report has nothing of this suite, so these findings may be old.",
}
# Every release has had these suites.
_ORIGINAL_SUITES = ("load", "resave", "quantize", "split", "reject", "convert")


def apply_earlier(
    earlier: Report, name: str, results: Sequence[Result]
) -> tuple[list[Result], BaselineInfo, list[str]]:
    """Also gives notes on what the report holds nothing for."""
    before = {result.id: result for result in earlier.results}
    present = {CaseId.parse(each).suite for each in before}
    suites = dict.fromkeys(CaseId.parse(result.id).suite for result in results)
    younger = [suite for suite in suites if suite not in present and _may_predate(earlier, suite)]
    if not present.intersection(suites) and len(younger) < len(suites):
        raise ConformanceError(f"{name} has none of this run's cases, so there is nothing to compare with")
    general = cache(lambda: GeneralDefects(earlier.results))
    marked, lacking = [], 0
    for result in results:
        old = before.get(well_formed(result.id))
        if old and old.is_judged:
            marked.append(_with_drift(_changed(result, old), old, name))
        elif CaseId.parse(result.id).suite in younger:
            marked.append(_excused(result, lambda _: NEW_SUITE))
        elif result.is_judged:
            lacking += 1
            excuses = dict.fromkeys(general().known_in(result), GENERAL)
            marked.append(_excused(result, excuses.get))
        else:
            marked.append(result)
    notes = [f"{name} holds nothing of the suite {each}, so its findings do not fail the run" for each in younger]
    if lacking:
        notes.append(f"{name} has no result for {plural(lacking, 'case')}; there only its general defects are known")
    uncompared = (result.blocked.get(outputs_are_as_before.id) for result in marked if result.blocked)
    notes += dict.fromkeys(f"some outputs were not compared: {reason}" for reason in uncompared if reason)
    used = {finding.defect for result in marked for finding in result.findings}
    reasons = {defect: reason for defect, reason in REASONS.items() if defect == EARLIER or defect in used}
    return marked, BaselineInfo(name=name, defects=reasons), notes


def _may_predate(earlier: Report, suite: str) -> bool:
    """A report that left a suite out by choice excuses nothing in it."""
    chosen = earlier.selection
    is_narrowed = chosen and (chosen.suites or chosen.cases or chosen.models or earlier.shards)
    return suite not in _ORIGINAL_SUITES and not is_narrowed


def _changed(result: Result, old: Result) -> Result:
    if not result.is_judged:
        return with_support(result)
    change = Change(old, result)
    marked = _excused(result, change.excuse)
    return replace(marked, findings=(*marked.findings, *change.fixed()))


def _excused(result: Result, excuse: Callable[[Sighting], str | None]) -> Result:
    def excuse_of(finding: Finding, item: Item) -> str | None:
        is_a_remark = finding.severity is Severity.INFO
        return None if is_a_remark else excuse(sighting_of(result, finding.rule, finding.severity, item))

    findings = [
        replace(part, state=State.KNOWN, defect=defect, uncovered=defect == UNCOVERED or None) if defect else part
        for finding in result.findings
        for defect, part in parts_of(finding, partial(excuse_of, finding)).items()
    ]
    return replace(result, status=status_of(findings) if result.is_judged else result.status, findings=tuple(findings))


def _with_drift(result: Result, old: Result, name: str) -> Result:
    if not result.is_judged or not (result.outputs or old.outputs):
        return result
    try:
        drift = Judgement().run([outputs_are_as_before], Drift(old.outputs, result.outputs))
    except ValueError as error:
        raise ConformanceError(f"{name} has a damaged sketch in {old.id}: {error}") from None
    findings, blocked = (*result.findings, *drift.findings), {**(result.blocked or {}), **drift.blocked}
    return replace(result, status=status_of(findings), findings=findings, blocked=blocked or None)
