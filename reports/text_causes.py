"""Causes on a terminal: in full, or as the rows of a table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .advice import rerun
from .causes import Cause, Standing, standing_of
from .display import clip, plural, printable, wrap
from .model import Report
from .rows import Row
from .text_findings import backtrace_lines, finding_lines, tensor_counts

_LONGEST_NAME = 34
_MOST_NAMES = 3


def in_full(report: Report, causes: Sequence[Cause], most: int | None) -> Iterator[str]:
    """Causes that show in the same cases go under one heading. Each finding has up to `most` items."""
    by_cases = defaultdict(list)
    for cause in causes:
        by_cases[frozenset(result.id for result in cause.results), cause.example.id].append(cause)
    for together in by_cases.values():
        lead = min(together, key=lambda cause: cause.is_warning)
        first, *rest = lead.results
        others = f" and {len(rest)} more" if rest else ""
        yield from ("", f"{_word(report, lead)} {printable(first.id)}{others}{tensor_counts(first)}")
        for cause in together:
            yield from _cause(report, cause, most)
        if rest:
            yield from wrap(lead.spread, "  ")
        if rest and most is None:
            yield from wrap("also: " + " ".join(result.id for result in rest), "  ")
        yield from pointers(report, lead)


def _word(report: Report, cause: Cause) -> str:
    standing = standing_of(cause.finding)
    if standing is Standing.NEW:
        return "WARN" if cause.is_warning and not report.strict else "FAIL"
    return str(standing).upper()


def pointers(report: Report, cause: Cause) -> Iterator[str]:
    if cause.example.kept:
        yield f"  files: {printable(cause.example.kept)}"
    if command := rerun(report, cause):
        yield f"  rerun: {command}"


def _cause(report: Report, cause: Cause, most: int | None) -> Iterator[str]:
    is_single = len(cause.results) == 1
    for result, finding in cause.occurrences:
        if result is cause.example and (is_single or finding.rule == cause.finding.rule):
            yield from finding_lines(report, result, finding, most)
    if not is_single:
        if any(count < len(cause.results) for _, count in cause.subjects):
            yield from wrap(f"about {cause.about}", "    ")
        for effect in cause.effects:
            yield from wrap(f"then {effect.example.rule} {effect.text}", "  ")
            yield from backtrace_lines(effect.example, most)
    if cause.defect and cause.reason:
        yield from wrap(f"{'like ' if cause.finding.label else ''}{cause.defect}: {cause.reason}", "    ")


def row_lines(rows: Sequence[Row]) -> Iterator[str]:
    """The last column wraps, so that its sentences stay whole."""
    if not rows:
        return
    rows = [
        Row("", "cases" if any(row.cases for row in rows) else "", "alone" * any(row.alone for row in rows), ""),
        *rows,
    ]
    cells = [(clip(printable(row.name), _LONGEST_NAME), row.cases, row.alone) for row in rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for (name, *numbers), row in zip(cells, rows, strict=True):
        columns = (number.rjust(width) for number, width in zip(numbers, widths, strict=True) if width)
        start = "  ".join(("", name.ljust(name_width), *columns, ""))
        yield from wrap(row.text, start, " " * len(start)) or [start.rstrip()] * bool(start.strip())


def the_rest(causes: Sequence[Cause], *, after_others: bool) -> list[str]:
    """One line for those that there is no room for. Causes without a defect go together under their rule."""
    if not causes:
        return []
    cases: dict[str, set[str]] = defaultdict(set)
    for cause in causes:
        cases[cause.name].update(result.id for result in cause.results)
    names = [f"{name} ({plural(len(ids), 'case')})" for name, ids in cases.items()]
    lead = f"and {len(causes)} more: " if after_others else ""
    drafts = (
        wrap(lead + ", ".join(names[:most]) + (" and others" if most < len(names) else ""), "  ")
        for most in range(_MOST_NAMES, 0, -1)
    )
    return next((lines for lines in drafts if len(lines) == 1), [f"  {lead}see --verbose"])
