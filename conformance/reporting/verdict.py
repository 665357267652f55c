"""Assemble a report and decide its verdict."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from gguf_conformance.reports import (
    BaselineInfo,
    GateInfo,
    PluginInfo,
    Report,
    Result,
    SelectionInfo,
    Status,
    TargetInfo,
    Verdict,
)

from ..version import VERSION


class _Details(TypedDict, total=False):
    target: TargetInfo | None
    converter: TargetInfo | None
    plugins: tuple[PluginInfo, ...] | None
    baseline: BaselineInfo | None
    gate: GateInfo | None
    labels: Mapping[str, str] | None
    selection: SelectionInfo | None
    scope: Mapping[str, str]
    shards: tuple[str, ...] | None
    notes: tuple[str, ...]


def make_report(
    command: str, results: Sequence[Result], *, strict: bool, has_gaps: bool = False, **details: Unpack[_Details]
) -> Report:
    used = sorted({finding.rule for result in results for finding in result.findings})
    return Report(
        command=command,
        verdict=verdict_of(command, results, strict, has_gaps=has_gaps),
        tool={"name": "gguf-conformance", "version": VERSION},
        strict=strict,
        rules=_summaries(used),
        results=tuple(results),
        **details,
    )


def _summaries(rule_ids: Sequence[str]) -> dict[str, dict[str, str]]:
    if not rule_ids:
        return {}
    # The catalogue imports every suite, which a command that only writes a file has no use for.
    from ..catalogue import all_rules

    rules = all_rules()
    return {rule_id: {"summary": rules[rule_id].summary} for rule_id in rule_ids}


def verdict_of(command: str, results: Sequence[Result], strict: bool, *, has_gaps: bool = False) -> Verdict:
    """`has_gaps` says that something was asked for and not judged, beyond what the statuses show."""
    if any(result.failing(strict) for result in results):
        return Verdict.FAIL
    judged = [result.is_judged for result in results]
    # A run may meet cases that its target lacks, and a folder lack certified models. A file named must be judged.
    is_enough = any(judged) and not has_gaps and (command in ("run", "verify") or all(judged))
    return (
        Verdict.PASS
        if is_enough and all(result.status is not Status.ERROR for result in results)
        else Verdict.INCOMPLETE
    )
