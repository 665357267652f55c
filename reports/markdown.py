"""A report for a pull request's comment or a job's summary."""

import re
from collections.abc import Iterator

from .causes import Cause, column_names, describe_target, find_causes, known_defects, remarks, tally
from .display import clip, plural, printable, show
from .model import Report

# GitHub takes 65,536 characters in a comment.
_MOST_CHARACTERS = 60_000
_MOST_ROWS = 12


def _code(text: str, width: int = 300) -> str:
    """A code span, inside which nothing is markup, a link or a mention."""
    text = clip(printable(text), width).replace("|", "\\x7c")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text.strip() else ""


def render(report: Report) -> str:
    page = f"## gguf-conformance {_code(report.command)}\n\n**{tally(report)}**\n\n"
    page += "".join(f"{_code(line)}\n\n" for line in (describe_target(report), *remarks(report)[:_MOST_ROWS]) if line)
    sections = [
        *("\n".join(_cause(report, cause)) for cause in find_causes(report)),
        *_unjudged(report),
        *_known(report),
    ]
    for shown, section in enumerate(sections):
        if len(page) + len(section) > _MOST_CHARACTERS:
            return f"{page}{plural(len(sections) - shown, 'more section')} left out; see the JSON or HTML report.\n"
        page += section + "\n\n"
    return page.rstrip("\n") + "\n"


def _cause(report: Report, cause: Cause) -> Iterator[str]:
    finding, first = cause.finding, cause.results[0]
    others = f" and {len(cause.results) - 1} more" if len(cause.results) > 1 else ""
    others += f", {_code(cause.spread)}" if others and report.command == "run" else ""
    yield f"### {cause.label} {_code(finding.rule)}\n\nIn {_code(first.id)}{others}: {_code(finding.message)}\n"
    yield "| | {} | {} |\n|---|---|---|".format(*column_names(report, first))
    for item in finding.items[:_MOST_ROWS]:
        values = (show(item.expected, 70), show(item.actual, 70)) if item.has_values else ("", "")
        yield "| " + " | ".join(_code(cell, 100) for cell in (item.subject, *values)) + " |"
    if len(finding.items) > _MOST_ROWS:
        yield f"| and {len(finding.items) - _MOST_ROWS} more | | |"


def _unjudged(report: Report) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for result in report.results:
        if not result.is_judged:
            groups.setdefault((result.status, result.reason or ""), []).append(result.id)
    for (status, reason), ids in groups.items():
        yield f"{len(ids)} {status}, such as {_code(ids[0])}: {_code(reason)}"


def _known(report: Report) -> Iterator[str]:
    if defects := known_defects(report):
        rows = "".join(f"| {_code(name)} | {cases} | {_code(reason)} |\n" for name, cases, reason in defects)
        summary = f"<summary>{plural(len(defects), 'known defect')}</summary>"
        yield f"<details>{summary}\n\n| Defect | Cases | Reason |\n|---|---|---|\n{rows}\n</details>"
