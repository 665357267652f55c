"""SARIF 2.1.0, for GitHub's code scanning, which opens an alert for every result, suppressed or not."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

from .case_id import CaseId
from .causes import Cause, Standing, find_causes, standing_of
from .display import clip, listed, plural, printable
from .json_format import to_json
from .model import Finding, Report, Result, Severity, Status
from .naming import device_properties

# Code scanning keeps this many results of a run, and refuses a file with over five times as many.
_MOST_RESULTS = 5000
# With these, that many stay under its 10 MB even before they are compressed.
_MOST_SUBJECTS, _LONGEST_SUBJECT, _LONGEST_MESSAGE = 5, 100, 600
_MOST_NOTIFICATIONS = 100


class _Alert(NamedTuple):
    finding: Finding
    uri: str
    text: str
    subjects: list[str]
    # What tells it from the other alerts of its rule and place, in this report and in the next.
    identity: str


def _message(text: str) -> dict[str, str]:
    """In a SARIF message, brackets make a link and braces a placeholder."""
    text = clip(printable(text), _LONGEST_MESSAGE)
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", text))}


def render(report: Report) -> str:
    alerts = list(_of_causes(report) if report.command == "run" else _of_models(report))
    alerts.sort(key=lambda alert: alert.finding.severity is not Severity.ERROR)
    rules = [
        {"id": name, "shortDescription": _message(rule.get("summary", name))} for name, rule in report.rules.items()
    ]
    invocation = {
        "executionSuccessful": report.exit_code != 2,
        "toolExecutionNotifications": list(_notifications(report, len(alerts) - _MOST_RESULTS)),
    }
    run: dict[str, Any] = {
        "tool": {"driver": {**report.tool, "rules": rules}},
        "invocations": [invocation],
        "results": list(_results(alerts[:_MOST_RESULTS])),
    }
    if device := device_properties(report):
        run["properties"] = device
    return to_json({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _of_causes(report: Report) -> Iterator[_Alert]:
    """One for each cause that fails the run. A case is no file, so its suite stands in as the place."""
    for cause in (*find_causes(report), *find_causes(report, Standing.UNCOVERED)):
        if cause.finding in cause.example.failing(report.strict):
            subjects = [subject for subject, _ in cause.subjects]
            identity = cause.defect or ("" if cause.is_warning else next(iter(subjects), ""))
            uri = quote(printable(CaseId.parse(cause.example.id).suite))
            yield _Alert(cause.finding, uri, _describe(cause), subjects, identity)


def _describe(cause: Cause) -> str:
    like = f" Like {cause.defect}: {cause.reason}" if cause.reason else ""
    cases = listed([result.id for result in cause.results], 1)
    return f"{cause.finding.message} ({cause.about}), in {cases}.{like}"


def _of_models(report: Report) -> Iterator[_Alert]:
    """One for each error and warning that is not waived."""
    for result in report.results:
        for finding in (each for each in result.findings if standing_of(each) is Standing.NEW):
            subjects = [item.subject for item in finding.items]
            text = f"{finding.message} ({listed(subjects, _MOST_SUBJECTS)})"
            yield _Alert(finding, _relative_uri(result), text, subjects, next(iter(subjects), ""))


def _relative_uri(result: Result) -> str:
    """Code scanning refuses any scheme but its checkout's, so a scheme becomes the first folder."""
    if remote := re.match(r"(https?|hf)://([^?#]*)|(ollama):(.*)", result.id, re.I):
        parts = "/".join(filter(None, remote.groups())).split("/")
    else:
        path = PurePath(os.path.normpath(result.id))
        path = path.relative_to(os.getcwd()) if path.is_relative_to(os.getcwd()) else path
        parts = list(path.parts[bool(path.anchor) :])
    return "/".join(quote(printable(part), safe="") for part in parts if part not in ("", ".", "..")) or "model"


def _results(alerts: list[_Alert]) -> Iterator[dict[str, Any]]:
    seen = Counter[str]()
    for finding, uri, text, subjects, identity in alerts:
        digest = hashlib.sha256(ascii((finding.rule, uri, identity)).encode()).hexdigest()[:16]
        seen[digest] += 1
        location = {
            # Code scanning requires a line, even of a binary file.
            "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}},
            "logicalLocations": [
                {"name": clip(printable(each), _LONGEST_SUBJECT)} for each in subjects[:_MOST_SUBJECTS]
            ],
        }
        yield {
            "ruleId": finding.rule,
            "level": finding.severity,
            "message": _message(text),
            "locations": [location],
            # The only fingerprint that code scanning reads.
            "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
        }


def _notifications(report: Report, left_out: int) -> Iterator[dict[str, Any]]:
    if left_out > 0:
        yield {"level": "warning", "message": _message(f"{plural(left_out, 'more result')} left out")}
    groups: dict[tuple[bool, str | None], list[str]] = {}
    for result in report.results:
        if not result.is_judged:
            groups.setdefault((result.status is Status.ERROR, result.reason), []).append(result.id)
    for (is_error, reason), ids in sorted(groups.items(), key=lambda group: not group[0][0])[:_MOST_NOTIFICATIONS]:
        yield {"level": "error" if is_error else "note", "message": _message(f"{listed(ids, 1)}: {reason}")}
