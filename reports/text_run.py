"""The terminal report of `run`: grouped by cause, and one screen long unless `verbose`."""

from collections.abc import Iterator, Sequence

from .advice import acceptance, explanation
from .causes import Cause, Parts, Standing, all_causes, remaining_of
from .counts import Count, coverage, outcome, summary_of, tally
from .display import clip, plural, printable, wrap
from .model import Report
from .naming import describe_baseline, describe_target, remarks
from .rows import row_of
from .screen import HEIGHT, fit, height
from .text_causes import in_full, pointers, row_lines, the_rest
from .text_findings import MOST_ITEMS, hash_lines, tensor_counts

# Enough of a finding's values to see what kind they are.
_FEW_ITEMS = 3
_MOST_REASONS = 2
# An error's reason may hold all that a program printed.
_LONGEST_REASON = 400
# Up to this many cases, each is listed with its outcome.
_FEW_CASES = 8
# An entry to paste takes up to this many lines from the rest of the screen.
_YIELDED_TO_AN_ENTRY = 10
# Every part gets a start, then the news take what they need, and the rest share what is left.
_NEWS, _REST = ("new", "notes", "uncovered", "fixed"), ("known", "coverage")
_TURNS = (*_NEWS, *_REST, *_NEWS * 3 * HEIGHT, *_REST * HEIGHT)


def run_lines(report: Report, verbose: bool) -> list[str]:
    parts = all_causes(report)
    remaining = remaining_of(parts)
    counts = list(coverage(report, remaining))
    head = wrap(", ".join(filter(None, (f"target {describe_target(report)}", describe_baseline(report)))))
    tail = ["", *_next(report, parts, verbose), tally(report)]
    accept = acceptance(report, whole=verbose)
    lead_in = ["", *wrap(accept.sentence)] if accept else []
    entry = accept.entry.splitlines() if accept else []
    if verbose:
        chosen = _everything(report, parts, remaining, counts)
    else:
        drafts = {
            "notes": (_notes(report, most) for most in range(1, min(len(remarks(report)), HEIGHT) + 1)),
            "new": _new_drafts(report, parts[Standing.NEW]),
            **{each.value: _table_drafts(report, each, parts[each], remaining) for each in list(Standing)[1:]},
            "coverage": (_coverage(counts, most) for most in range(_MOST_REASONS + 1)),
        }
        listing = [line for line in _cases(report) if not line.startswith(" ")]
        screen = HEIGHT - min(len(entry), _YIELDED_TO_AN_ENTRY)
        chosen = fit(drafts, _TURNS, screen - height([*head, *lead_in, *listing[: _FEW_CASES + 1], *tail]))
    return [
        *head,
        *chosen["notes"],
        *chosen["new"],
        *chosen["uncovered"],
        *lead_in,
        *entry,
        *chosen["fixed"],
        *chosen["known"],
        *chosen["coverage"],
        *_cases(report),
        *tail,
    ]


def _everything(
    report: Report, parts: Parts, remaining: Sequence[Cause], counts: Sequence[Count]
) -> dict[str, list[str]]:
    chosen = {"notes": _notes(report, None), "coverage": _coverage(counts, None)}
    for standing, causes in parts.items():
        rows = row_lines([row_of(cause, remaining) for cause in causes])
        overview = [*_title(report, standing, causes), *rows] if causes and standing is not Standing.NEW else []
        chosen[standing.value] = [*overview, *(() if standing is Standing.KNOWN else in_full(report, causes, None))]
    return chosen


def _title(report: Report, standing: Standing, causes: Sequence[Cause]) -> list[str]:
    return ["", *wrap(f"{standing.upper()} {summary_of(report, standing, causes)}")]


def _notes(report: Report, most: int | None) -> list[str]:
    notes = remarks(report)
    rest = len(notes) - len(notes[:most])
    lines = [line for note in notes[:most] for line in wrap(f"note: {note}")]
    return lines + [f"and {plural(rest, 'more note')}"] * bool(rest)


def _new_drafts(report: Report, causes: Sequence[Cause]) -> Iterator[list[str]]:
    """The first cause that nobody has seen is given in full before any other gets a row."""
    if not causes:
        return
    unseen = sum(cause.defect is None for cause in causes)
    most = min(len(causes), HEIGHT)
    yield from (_new(report, causes, min(unseen, 1), rows) for rows in range(most + 1))
    yield from (_new(report, causes, full, most) for full in range(2, min(unseen, most) + 1))
    if len(causes) == most:
        yield from (list(in_full(report, causes, items)) for items in (_FEW_ITEMS, MOST_ITEMS))


def _new(report: Report, causes: Sequence[Cause], full: int, rows: int) -> list[str]:
    lines, rest = list(in_full(report, causes[:full], _FEW_ITEMS)), causes[full:]
    if not rest:
        return lines
    like = ""
    if labelled := sum(cause.defect is not None for cause in rest):
        like = f"; {'all' if labelled == len(rest) else f'the last {labelled}'} like known defects of llama.cpp"
        like += ", the most harmful first" * (labelled > 1)
    summary = plural(len(rest), "other cause") if full else summary_of(report, Standing.NEW, causes)
    lines += ["", *wrap(f"NEW {summary}{like}"), *_table(rest, rows, ())]
    # One command is enough to start from.
    return lines if any(line.startswith("  rerun:") for line in lines) else lines + _first_pointers(report, rest)


def _first_pointers(report: Report, causes: Sequence[Cause]) -> list[str]:
    return next(filter(None, (list(pointers(report, cause)) for cause in causes)), [])


def _table(causes: Sequence[Cause], rows: int, remaining: Sequence[Cause]) -> list[str]:
    shown = [row_of(cause, remaining, whole=False) for cause in causes[:rows]]
    return [*row_lines(shown), *the_rest(causes[rows:], after_others=bool(shown))]


def _table_drafts(
    report: Report, standing: Standing, causes: Sequence[Cause], remaining: Sequence[Cause]
) -> Iterator[list[str]]:
    if not causes:
        return
    title, commands = _title(report, standing, causes), _first_pointers(report, causes) if report.strict else []
    for rows in range(min(len(causes), HEIGHT) + 1):
        yield [*title, *_table(causes, rows, remaining), *commands]


def _coverage(counts: Sequence[Count], most: int | None) -> list[str]:
    """With up to `most` reasons for each. With none, the counts run on in one paragraph."""
    if most is None:
        lines = [line for count in counts for line in _count_in_full(count)]
    elif most:
        lines = [line for count in counts for line in wrap(_count(count, most))]
    else:
        lines = wrap(". ".join(_count(count, _MOST_REASONS) if count.needs_reasons else count.text for count in counts))
    return ["", *lines] if lines else []


def _count(count: Count, most: int) -> str:
    rows = count.rows(most)
    reasons = "; ".join(clip(reason, _LONGEST_REASON) + f" ({n})" * (len(rows) > 1) for reason, n in rows)
    return f"{count.text}: {reasons}" if rows else count.text


def _count_in_full(count: Count) -> Iterator[str]:
    yield from wrap(count.text)
    for reason, number in count.rows(None):
        yield from wrap(reason, f"{number:>7}  ", " " * 9)


def _cases(report: Report) -> Iterator[str]:
    listed = [result for result in report.results if len(report.results) <= _FEW_CASES or result.hashes]
    yield from [""] if listed else []
    for result in listed:
        yield f"{outcome(report, result):<11} {printable(result.id)}{tensor_counts(result)}"
        yield from hash_lines(result)


def _next(report: Report, parts: Parts, verbose: bool) -> list[str]:
    causes = [cause for each in parts.values() for cause in each]
    steps = [explanation(report, causes)]
    if causes and not verbose:
        steps.append("add --verbose for every cause, or --html FILE for every case")
    lines = wrap(f"next: {', or '.join(filter(None, steps))}") if any(steps) else []
    if any(cause.defect for cause in parts[Standing.NEW]) and not (report.gate and report.gate.against):
        lines.append(
            "To fail only on what a change adds, run its base with --json base.json and pass --against base.json."
        )
    return lines
