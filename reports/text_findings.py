"""Findings and their values on a terminal."""

from collections.abc import Iterator, Sequence

from .display import WIDTH, clip, printable, show, table, wrap
from .model import Finding, Item, Report, Result, Severity, State
from .naming import column_names, describe_tensors, kind_of, message_of

MOST_ITEMS = 8
_INDENT = "    "


def tensor_counts(result: Result) -> str:
    return f"   {describe_tensors(result)}" if result.tensors else ""


def hash_lines(result: Result) -> list[str]:
    rows = ((printable(row.name), row.expected_sha256 or "-", row.actual_sha256 or "-") for row in result.hashes or ())
    return table(rows, indent=_INDENT)


def finding_lines(report: Report, result: Result, finding: Finding, most: int | None) -> Iterator[str]:
    """With up to `most` items and frames."""
    yield from wrap(f"{kind_of(finding)} {finding.rule}: {message_of(finding)}", "  ")
    if finding.state is State.KNOWN and finding.defect and report.baseline and report.command != "run":
        yield from wrap(f"waived: {report.baseline.defects.get(finding.defect, finding.defect)}", _INDENT)
    if most is None or finding.severity is not Severity.INFO or finding.state is State.FIXED:
        yield from _items(finding.items, column_names(report, result, finding), most)
        yield from backtrace_lines(finding, most)


def backtrace_lines(finding: Finding, most: int | None) -> list[str]:
    frames = next((item.backtrace for item in finding.items if item.backtrace), ())
    lines = [printable(f"{_INDENT}at {frame}") for frame in frames[:most]]
    return lines if most is None else [clip(line, WIDTH) for line in lines]


def _items(items: Sequence[Item], sides: tuple[str, str], most: int | None) -> Iterator[str]:
    shown, width = items[:most], 200 if most is None else 28
    rows = [
        (
            clip(printable(item.subject), width + 22),
            *((show(item.expected, width), show(item.actual, width)) if item.has_values else ("", "")),
            printable(item.detail or ""),
        )
        for item in shown
    ]
    headers = ("", *sides, "") if any(item.has_values for item in shown) else ()
    lines = table(rows, headers, _INDENT)
    if most is None or all(len(line) <= WIDTH for line in lines):
        yield from lines
    else:
        lines = table((row[:-1] for row in rows), headers[:-1], _INDENT)
        yield from lines[: bool(headers)]
        # A table drops its last rows if they are blank.
        for line, item in zip(lines[bool(headers) :], shown, strict=False):
            yield from (line, *wrap(item.detail or "", _INDENT + "  "))
    if len(shown) < len(items):
        yield f"{_INDENT}and {len(items) - len(shown)} more"
