"""SARIF 2.1.0, for code scanning. Info findings are left out."""

import re
from typing import Any
from urllib.parse import quote

from .causes import device_properties
from .display import printable
from .json_format import to_json
from .model import Finding, Report, Result, Severity, State, Status

_MOST_SUBJECTS = 10


def _message(text: str) -> dict[str, str]:
    """In a SARIF message, brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text)))}


def render(report: Report) -> str:
    rules = [
        {"id": name, "shortDescription": _message(rule.get("summary", name))} for name, rule in report.rules.items()
    ]
    problems = [
        {"level": "error" if each.status is Status.ERROR else "note", "message": _message(f"{each.id}: {each.reason}")}
        for each in report.results
        if not each.is_judged
    ]
    run: dict[str, Any] = {
        "tool": {"driver": {**report.tool, "rules": rules}},
        "invocations": [{"executionSuccessful": report.exit_code != 2, "toolExecutionNotifications": problems}],
        "results": [
            _result(report, result, finding)
            for result in report.results
            for finding in result.findings
            if finding.severity is not Severity.INFO
        ],
    }
    if device := device_properties(report):
        run["properties"] = device
    return to_json({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _result(report: Report, result: Result, finding: Finding) -> dict[str, Any]:
    subjects = [item.subject for item in finding.items[:_MOST_SUBJECTS]]
    more = f" and {len(finding.items) - len(subjects)} more" if len(subjects) < len(finding.items) else ""
    is_url = re.match("https?://", result.id)
    location = {
        "physicalLocation": {"artifactLocation": {"uri": quote(printable(result.id), safe=":/%" if is_url else "/")}},
        "logicalLocations": [{"name": printable(subject)} for subject in subjects],
    }
    entry = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message(f"{finding.message} ({', '.join(subjects)}{more})"),
        "locations": [location],
    }
    if finding.state is State.KNOWN:
        reason = report.baseline.defects.get(finding.defect or "", "") if report.baseline else ""
        return {**entry, "suppressions": [{"kind": "external", "justification": printable(reason)}]}
    return entry
