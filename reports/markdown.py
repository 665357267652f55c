"""A report for a pull request's comment or a job's summary."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from .advice import acceptance, explanation, rerun
from .causes import Cause, Standing, all_causes, remaining_of
from .counts import coverage, summary_of, tally
from .display import clip, plural, printable, show
from .ladders import Table, tables_of
from .markdown_text import block, code, text, value
from .model import Finding, Report, Result
from .naming import column_names, describe_baseline, describe_target, kind_of, message_of, noun_of, remarks
from .rows import row_of

# GitHub takes 65,536 characters in a comment. Each part has its share, and the known defects get what is left.
_ROOM = 64_000
_ROOM_IN_FULL, _ROOM_FOR_TABLE, _ROOM_FOR_REST = 18_000, 6_500, 3_500
_ROOM_FOR_FILES = 16_000
_MOST_ROWS = 12
_MOST_REASONS = 5
_MOST_FRAMES = 8
# The causes of a run that are given in full. Those of other commands all are, while there is room.
_MOST_IN_FULL = 8


def render(report: Report) -> str:
    parts = all_causes(report)
    remaining = remaining_of(parts)
    blocks = [f"## gguf-conformance {code(report.command)}", f"**{tally(report)}**"]
    if report.target:
        blocks.append("Target " + text(", ".join(filter(None, (describe_target(report), describe_baseline(report))))))
    blocks += _within(_ROOM_FOR_REST, [f"Note: {text(note)}" for note in remarks(report)], "note")
    blocks += _within(_ROOM_FOR_FILES, [_files(table) for table in tables_of(report)], "table")
    for standing in (Standing.NEW, Standing.UNCOVERED, Standing.FIXED):
        if parts[standing]:
            blocks += _section(report, standing, parts[standing], remaining)
        if standing is Standing.UNCOVERED and (accept := acceptance(report)):
            entry = [block(accept.entry, "toml")] if accept.entry else []
            blocks += ["### Accepting the change", text(accept.sentence), *_within(_ROOM_FOR_REST, entry, "block")]
    if counts := _coverage(report, remaining):
        blocks += ["### What was compared", "\n".join(counts)]
    if known := parts[Standing.KNOWN]:
        table = _table(report, known, remaining, _ROOM - sum(len(each) + 2 for each in blocks))
        summary = f"<details><summary>{summary_of(report, Standing.KNOWN, known)}</summary>"
        blocks += ["### Known", summary, table, "</details>"]
    if command := explanation(report, remaining):
        blocks.append(f"For more, run {code(command)}.")
    return "\n\n".join(blocks) + "\n"


def _within(room: int, blocks: list[str], noun: str) -> list[str]:
    """As many as fit, and then a paragraph on the others."""
    kept = blocks[: sum(size <= room for size in accumulate(len(each) + 2 for each in blocks))]
    rest = len(blocks) - len(kept)
    return kept + [f"\n{plural(rest, 'more ' + noun)} left out; see the JSON or HTML report."] * bool(rest)


def _files(table: Table) -> str:
    """For a model card."""
    title = f"{table.title} {code(table.name or '', 100)}".rstrip()
    lines = []
    for row in table.rows:
        verdict = row.outcome + (f" ({text(row.remark, 200)})" if row.remark else "")
        lines.append(f"| {' | '.join((code(row.file, 200), *row.figures, verdict))} |")
    header = [f"| File | {' | '.join(table.headers)} | Verdict |", f"|---|{'--:|' * len(table.headers)}---|"]
    body = "\n".join([*header, *_within(_ROOM_FOR_FILES - _ROOM_FOR_REST, lines, "file")])
    return f"### {title}\n\n{body}\n\n{text(table.caption, 400)}"


def _section(report: Report, standing: Standing, causes: Sequence[Cause], remaining: Sequence[Cause]) -> Iterator[str]:
    yield from (f"### {standing.capitalize()}", f"{summary_of(report, standing, causes).capitalize()}.")
    full = 0
    if standing is Standing.NEW:
        is_short = report.command != "run" or len(causes) <= _MOST_IN_FULL
        full = len(causes) if is_short else min(sum(cause.defect is None for cause in causes), _MOST_IN_FULL)
    yield from _within(_ROOM_IN_FULL, ["\n\n".join(_in_full(report, cause)) for cause in causes[:full]], "cause")
    if rest := causes[full:]:
        yield _table(report, rest, remaining, _ROOM_FOR_TABLE)
        if not full and (command := next(filter(None, (rerun(report, cause) for cause in rest)), None)):
            yield block(clip(command, _ROOM_FOR_REST // 3), "sh")


def _table(report: Report, causes: Sequence[Cause], remaining: Sequence[Cause], room: int) -> str:
    rows = [row_of(cause, remaining, whole=len(causes) <= _MOST_ROWS) for cause in causes]
    has_alone = any(row.alone for row in rows)
    lines = [f"| {code(row.name)} | {row.cases} | {f'{row.alone} | ' * has_alone}{text(row.text)} |" for row in rows]
    header = f"| Cause | {noun_of(report).capitalize()}s | {'Alone | ' * has_alone}What happens |"
    return "\n".join([header, f"|---|--:|{'--:|' * has_alone}---|", *_within(room, lines, "cause")])


def _in_full(report: Report, cause: Cause) -> Iterator[str]:
    (first, *rest), finding = cause.results, cause.finding
    where = f"In {code(first.id)}" + (f" and {len(rest)} more" if rest else "")
    where += f", {text(cause.spread)}" if rest and report.command == "run" else ""
    yield f"**{kind_of(finding).capitalize()}** {code(finding.rule)}: {text(message_of(finding))}  \n{where}."
    yield from _items(report, first, finding)
    yield from _backtrace(finding)
    if any(count < len(cause.results) for _, count in cause.subjects):
        yield f"About {text(cause.about)}."
    for effect in cause.effects:
        yield f"- Then {code(effect.example.rule)} {text(effect.text)}"
        yield from _backtrace(effect.example)
    if cause.defect and cause.reason:
        yield f"Like {code(cause.defect)}: {text(cause.reason)}"
    if command := rerun(report, cause):
        yield block(command, "sh")


def _items(report: Report, result: Result, finding: Finding) -> Iterator[str]:
    shown = finding.items[:_MOST_ROWS]
    has_detail = any(item.detail for item in shown)
    rows = [["", *column_names(report, result, finding), *[""] * has_detail], ["---"] * (3 + has_detail)]
    for item in shown:
        values = (show(item.expected, 70), show(item.actual, 70)) if item.has_values else ("", "")
        rows.append([*map(value, (item.subject, *values)), *[text(item.detail or "", 300)] * has_detail])
    if len(shown) < len(finding.items):
        rows.append([f"and {len(finding.items) - len(shown)} more"])
    if shown:
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _backtrace(finding: Finding) -> Iterator[str]:
    if frames := next((item.backtrace for item in finding.items if item.backtrace), None):
        yield block("\n".join(clip(printable(f"at {frame}"), 200) for frame in frames[:_MOST_FRAMES]), "text")


def _coverage(report: Report, causes: Sequence[Cause]) -> list[str]:
    items = [
        "\n".join([f"- {text(count.text)}", *(f"  - {n}: {text(why, 400)}" for why, n in count.rows(_MOST_REASONS))])
        for count in coverage(report, causes)
    ]
    return _within(_ROOM_FOR_REST, items, "count")
