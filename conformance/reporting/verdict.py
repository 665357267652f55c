"""Assemble a report and decide its verdict."""

from collections.abc import Sequence
from typing import Any

from gguf_conformance.reports import Report, Result, Status, Verdict

from ..rules.rule import RULES
from ..version import VERSION


def make_report(command: str, results: Sequence[Result], *, strict: bool, **details: Any) -> Report:
    used = sorted({finding.rule for result in results for finding in result.findings})
    return Report(
        command=command,
        verdict=verdict_of(command, results, strict),
        tool={"name": "gguf-conformance", "version": VERSION},
        strict=strict,
        rules={rule_id: {"summary": RULES[rule_id].summary} for rule_id in used},
        results=tuple(results),
        **details,
    )


def verdict_of(command: str, results: Sequence[Result], strict: bool) -> Verdict:
    if any(result.failing(strict) for result in results):
        return Verdict.FAIL
    judged = [result.is_judged for result in results]
    # A run may meet cases that its target lacks; a file named by the user must be judged.
    is_enough = any(judged) and (command == "run" or all(judged))
    return (
        Verdict.PASS
        if is_enough and all(result.status is not Status.ERROR for result in results)
        else Verdict.INCOMPLETE
    )
