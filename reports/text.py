"""The terminal report: grouped by cause, and one screen long unless `verbose`."""

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from .case_id import CaseId
from .causes import Cause, architecture_of, column_names, describe_target, find_causes, known_defects, remarks, tally
from .display import WIDTH, clip, plural, printable, show, table
from .model import Finding, Item, Report, Result, Severity, State, Status, TensorCounts

_MOST_ITEMS = 8
_LINES_FOR_CAUSES = 34
_LINES_FOR_LISTS = 44
_NARROW = {"header": "header only", "spec": "format only", "vocab": "vocabulary only"}


def render(report: Report, *, verbose: bool = False) -> str:
    head = [*_heading(report), *(line for note in remarks(report) for line in _wrap(f"note: {note}"))]
    if report.command == "run":
        body = _causes(report, verbose)
        tail = [*_unjudged(report, verbose), *_summary(report)]
        body += _known(report, None if verbose else max(_LINES_FOR_LISTS - len(head + body + tail), 3))
    else:
        body = [line for result in report.results for line in _result(report, result, verbose)]
        tail = list(_summary(report)) if len(report.results) > 1 else []
    return "\n".join([*head, *body, *tail]).strip("\n") + "\n"


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, initial_indent=indent, subsequent_indent=indent + "  ")


def _heading(report: Report) -> Iterator[str]:
    if report.target:
        baseline = f", baseline {report.baseline.name}" if report.baseline and report.command == "run" else ""
        yield printable(f"target {describe_target(report)}{baseline}")


def _tensors(counts: TensorCounts | None) -> str:
    return f"   {counts.identical}/{max(counts.expected, counts.actual)} tensors identical" if counts else ""


def _scope(report: Report) -> str:
    narrowed = [_NARROW[value] for name, value in (report.scope or {}).items() if name != "source" and value in _NARROW]
    return f"   ({', '.join(narrowed)})" if narrowed else ""


def _result(report: Report, result: Result, verbose: bool) -> Iterator[str]:
    yield f"{result.status.upper()} {printable(result.id)}{_tensors(result.tensors)}{_scope(report)}"
    if result.reason:
        yield from _wrap(result.reason, "  ")
    for finding in result.findings:
        yield from _finding(report, result, finding, verbose)
    reasons = Counter((result.blocked or {}).values())
    for reason, count in reasons.items():
        yield from _wrap(f"{plural(count, 'rule')} not run: {reason}", "  ")
    yield from _hashes(result)
    yield ""


def _finding(report: Report, result: Result, finding: Finding, verbose: bool) -> Iterator[str]:
    kind = State.FIXED if finding.state is State.FIXED else finding.severity
    yield from _wrap(f"{kind} {finding.rule}: {finding.message}", "  ")
    if finding.state is State.KNOWN and finding.defect and report.baseline:
        yield from _wrap(f"waived: {report.baseline.defects.get(finding.defect, finding.defect)}", "    ")
    if verbose or finding.severity is not Severity.INFO or finding.state is State.FIXED:
        yield from _items(finding.items, column_names(report, result), verbose)


def _hashes(result: Result) -> list[str]:
    rows = ((printable(row.name), row.expected_sha256 or "-", row.actual_sha256 or "-") for row in result.hashes or ())
    return table(rows, indent="    ")


def _items(items: Sequence[Item], sides: tuple[str, str], verbose: bool) -> Iterator[str]:
    shown = items if verbose else items[:_MOST_ITEMS]
    width = 200 if verbose else 28
    rows = [
        (
            clip(printable(item.subject), width + 24),
            *((show(item.expected, width), show(item.actual, width)) if item.has_values else ("", "")),
            printable(item.detail or ""),
        )
        for item in shown
    ]
    headers = ("", *sides, "") if any(item.has_values for item in shown) else ()
    yield from table(rows, headers, "    ")
    if len(shown) < len(items):
        yield f"    and {len(items) - len(shown)} more"


def _causes(report: Report, verbose: bool) -> list[str]:
    """Each cause in full if they fit on the screen; otherwise a line for each."""
    causes = find_causes(report)
    by_cases = defaultdict(list)
    for cause in causes:
        by_cases[tuple(result.id for result in cause.results)].append(cause)
    lines = [line for together in by_cases.values() for line in _in_full(report, together, verbose)]
    if verbose or len(lines) <= _LINES_FOR_CAUSES:
        return lines
    rows = []
    for cause in causes[:_LINES_FOR_CAUSES]:
        finding, first = cause.finding, cause.results[0]
        subjects = ", ".join(item.subject.removeprefix(architecture_of(report, first) + ".") for item in finding.items)
        shown = (clip(printable(subjects), 38), clip(printable(first.id), 38))
        rows.append((cause.label, len(cause.results), finding.rule, *shown))
    rest = f"and {plural(len(causes) - len(rows), 'more cause')}; " if len(rows) < len(causes) else ""
    return ["", *table(rows, ("", "cases", "rule", "about", "first case")), f"{rest}--verbose shows each in full"]


def _in_full(report: Report, causes: Sequence[Cause], verbose: bool) -> Iterator[str]:
    """Causes that show in the same cases, under one heading."""
    (first, *rest), label = causes[0].results, causes[0].label
    others = f" and {len(rest)} more" if rest else ""
    yield ""
    yield f"{label} {printable(first.id)}{others}{_tensors(first.tensors)}"
    for cause in causes:
        yield from _finding(report, first, cause.finding, verbose)
    if others:
        yield clip(printable(f"  {causes[0].spread}"), WIDTH)
    if verbose and others:
        yield from _wrap("also: " + " ".join(result.id for result in rest), "  ")
    if first.kept:
        yield f"  files: {printable(first.kept)}"
    # A variant with a dot in it is the name of a user's file.
    elif label == "FAIL" and "." not in CaseId.parse(first.id).variant:
        yield f"  rerun: gguf-conformance run {shlex.join(map(printable, _rerun(report, first)))} --keep out/"


def _rerun(report: Report, result: Result) -> Iterator[str]:
    converts = CaseId.parse(result.id).suite == "convert"
    tested = (report.converter if converts else None) or report.target
    if tested and tested.given:
        yield from ("--converter" if converts else "--target", tested.given)
    if tested and tested.device and not converts:
        yield from ("--device", tested.device)
    for plugin in report.plugins or ():
        yield from ("--plugin", plugin.given) if plugin.given else ()
    yield from ("--case", result.id)


def _known(report: Report, most_lines: int | None) -> Iterator[str]:
    if not (defects := known_defects(report)):
        return
    shown = defects[:most_lines]
    width = WIDTH - 14 - max(len(name) for name, _, _ in shown)
    rows = [
        (
            printable(name),
            cases,
            printable(clip(reason.partition(". ")[0].rstrip("."), width) if most_lines else reason),
        )
        for name, cases, reason in shown
    ]
    yield ""
    yield from table(rows, ("known defect", "cases", ""))
    if len(shown) < len(defects):
        yield f"and {len(defects) - len(shown)} more, shown by --verbose"


def _unjudged(report: Report, verbose: bool) -> Iterator[str]:
    groups = defaultdict(list)
    for result in report.results:
        if not result.is_judged:
            groups[result.status, result.reason].append(architecture_of(report, result))
    judged = [result for result in report.results if result.is_judged]
    unrun = sum(any(finding.rule == "runtime.not-run" for finding in result.findings) for result in judged)
    blocked = Counter(reason for result in judged for reason in dict.fromkeys((result.blocked or {}).values()))
    if groups or unrun or blocked:
        yield ""
    for (status, reason), names in list(groups.items())[: None if verbose else 6]:
        line = f"{status}: {reason}: {', '.join(dict.fromkeys(names))}"
        yield from _wrap(line) if verbose or status is Status.ERROR else [clip(printable(line), WIDTH)]
    if unrun:
        yield f"{plural(unrun, 'case')} judged without running all or part of the model (runtime.not-run)"
    for reason, count in blocked.most_common(None if verbose else 3):
        yield from _wrap(f"{plural(count, 'case')} judged with rules not run: {reason}")


def _summary(report: Report) -> Iterator[str]:
    if report.command == "run":
        listed = [result for result in report.results if len(report.results) <= _MOST_ITEMS or result.hashes]
        yield from [""] if listed else []
        for result in listed:
            yield f"{result.status:<11} {printable(result.id)}{_tensors(result.tensors)}"
            yield from _hashes(result)
        yield ""
    yield tally(report)
