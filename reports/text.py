"""The terminal report: grouped by cause, and one screen long unless `verbose`."""

import re
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .display import WIDTH, clip, plural, printable, show, table
from .model import Finding, Item, Report, Result, Severity, State, Status, TensorCounts

_MOST_ITEMS = 8
_LINES_FOR_CAUSES = 34
_LINES_FOR_LISTS = 44
_NARROW = {"header": "header only", "spec": "format only", "vocab": "vocabulary only"}


@dataclass
class _Cause:
    """A finding, and every result that has one like it."""

    finding: Finding
    results: list[Result] = field(default_factory=list)


def render(report: Report, *, verbose: bool = False) -> str:
    head = [*_heading(report), *(line for note in report.notes for line in _wrap(f"note: {note}"))]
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
    if target := report.target:
        commit = f" ({printable(target.commit)})" if target.commit else ""
        label = ", a self-check" if target.self_check else ""
        baseline = (
            f", baseline {printable(report.baseline.name)}" if report.baseline and report.command == "run" else ""
        )
        yield f"target {target.name} {target.version}{commit}{label}{baseline}"


def _tensors(counts: TensorCounts | None) -> str:
    return f"   {counts.identical}/{max(counts.expected, counts.actual)} tensors identical" if counts else ""


def _scope(report: Report) -> str:
    narrowed = [_NARROW[value] for value in (report.scope or {}).values() if value in _NARROW]
    return f"   ({', '.join(narrowed)})" if narrowed else ""


def _result(report: Report, result: Result, verbose: bool) -> Iterator[str]:
    yield f"{result.status.upper()} {printable(result.id)}{_tensors(result.tensors)}{_scope(report)}"
    if result.reason:
        yield from _wrap(result.reason, "  ")
    for finding in result.findings:
        yield from _finding(report, finding, verbose)
    reasons = Counter((result.blocked or {}).values())
    for reason, count in reasons.items():
        yield from _wrap(f"{plural(count, 'rule')} not run: {reason}", "  ")
    yield from _hashes(result)
    yield ""


def _finding(report: Report, finding: Finding, verbose: bool) -> Iterator[str]:
    yield from _wrap(f"{finding.severity} {finding.rule}: {finding.message}", "  ")
    if finding.state is State.KNOWN and finding.defect and report.baseline:
        yield from _wrap(f"waived: {report.baseline.defects[finding.defect]}", "    ")
    if verbose or finding.severity is not Severity.INFO or finding.state is State.FIXED:
        yield from _items(report, finding.items, verbose)


def _hashes(result: Result) -> list[str]:
    rows = ((printable(row.name), row.expected_sha256 or "-", row.actual_sha256 or "-") for row in result.hashes or ())
    return table(rows, indent="    ")


def _items(report: Report, items: Sequence[Item], verbose: bool) -> Iterator[str]:
    shown = items if verbose else items[:_MOST_ITEMS]
    width = 200 if verbose else 28
    rows = [
        (
            clip(printable(item.subject), width + 24),
            *((show(item.expected, width), show(item.actual, width)) if _has_values(item) else ("", "")),
            printable(item.detail or ""),
        )
        for item in shown
    ]
    sides = ("A", "B") if report.command == "diff" else ("expected", "actual")
    headers = ("", *sides, "") if any(map(_has_values, shown)) else ()
    yield from table(rows, headers, "    ")
    if len(shown) < len(items):
        yield f"    and {len(items) - len(shown)} more"


def _has_values(item: Item) -> bool:
    return item.expected is not None or item.actual is not None


def _general(result: Result, subject: str) -> str:
    """A subject without its architecture and block number, so that cases with one cause fall together."""
    return re.sub(r"\d+", "N", subject.removeprefix(result.id.split("/")[1] + "."))


def _find_causes(report: Report) -> list[_Cause]:
    """Errors first, and the widest first."""
    causes: dict[object, _Cause] = {}
    for result in report.results:
        for finding in result.findings:
            is_news = finding.state is State.NEW and finding.severity is not Severity.INFO
            if is_news or finding.state is State.FIXED:
                subjects = frozenset(_general(result, item.subject) for item in finding.items)
                # Warnings of one rule are one cause, whatever they are about.
                key = (finding.rule, finding.severity, finding.severity is Severity.WARNING or subjects)
                cause = causes.setdefault(key, _Cause(finding))
                if not cause.results or cause.results[-1] is not result:
                    cause.results.append(result)
    order = list(Severity)
    return sorted(causes.values(), key=lambda cause: (order.index(cause.finding.severity), -len(cause.results)))


def _label(finding: Finding) -> str:
    return "FIXED" if finding.state is State.FIXED else "FAIL" if finding.severity is Severity.ERROR else "WARN"


def _causes(report: Report, verbose: bool) -> list[str]:
    """Each cause in full if they fit on the screen; otherwise a line for each."""
    causes = _find_causes(report)
    by_cases = defaultdict(list)
    for cause in causes:
        by_cases[tuple(result.id for result in cause.results)].append(cause)
    lines = [line for together in by_cases.values() for line in _in_full(report, together, verbose)]
    if verbose or len(lines) <= _LINES_FOR_CAUSES:
        return lines
    rows = []
    for cause in causes[:_LINES_FOR_CAUSES]:
        finding, first = cause.finding, cause.results[0]
        subjects = ", ".join(item.subject.removeprefix(first.id.split("/")[1] + ".") for item in finding.items)
        shown = (clip(printable(subjects), 38), clip(printable(first.id), 38))
        rows.append((_label(finding), len(cause.results), finding.rule, *shown))
    rest = f"and {plural(len(causes) - len(rows), 'more cause')}; " if len(rows) < len(causes) else ""
    return ["", *table(rows, ("", "cases", "rule", "about", "first case")), f"{rest}--verbose shows each in full"]


def _in_full(report: Report, causes: Sequence[_Cause], verbose: bool) -> Iterator[str]:
    """Causes that show in the same cases, under one heading."""
    (first, *rest), label = causes[0].results, _label(causes[0].finding)
    others = f" and {len(rest)} more" if rest else ""
    yield ""
    yield f"{label} {printable(first.id)}{others}{_tensors(first.tensors)}"
    for cause in causes:
        yield from _finding(report, cause.finding, verbose)
    if verbose and others:
        yield from _wrap("also: " + " ".join(result.id for result in rest), "  ")
    if first.kept:
        yield f"  files: {printable(first.kept)}"
    # A variant with a dot in it is the name of a user's file.
    elif label == "FAIL" and "." not in first.id.split("/")[2]:
        target = " --target reference" if report.target and report.target.self_check else ""
        yield f"  rerun: gguf-conformance run{target} --case {shlex.quote(printable(first.id))} --keep out/"


def _known(report: Report, most_lines: int | None) -> Iterator[str]:
    results = defaultdict(set)
    for result in report.results:
        for finding in result.findings:
            if finding.state is State.KNOWN and finding.defect and result.is_judged:
                results[finding.defect].add(result.id)
    if not results or report.baseline is None:
        return
    # The baseline's own order, which puts what matters most first.
    defects = [(name, reason) for name, reason in report.baseline.defects.items() if name in results]
    shown = defects[:most_lines]
    width = WIDTH - 14 - max(len(name) for name, _ in shown)
    rows = [
        (
            printable(name),
            len(results[name]),
            printable(clip(reason.partition(". ")[0], width) if most_lines else reason),
        )
        for name, reason in shown
    ]
    yield ""
    yield from table(rows, ("known defect", "cases", ""))
    if len(shown) < len(defects):
        yield f"and {len(defects) - len(shown)} more, shown by --verbose"


def _unjudged(report: Report, verbose: bool) -> Iterator[str]:
    groups = defaultdict(list)
    for result in report.results:
        if not result.is_judged:
            groups[result.status, result.reason].append(result.id.split("/")[1])
    judged = [result for result in report.results if result.is_judged]
    unrun = sum(any(finding.rule == "runtime.not-run" for finding in result.findings) for result in judged)
    if groups or unrun:
        yield ""
    for (status, reason), names in list(groups.items())[: None if verbose else 6]:
        line = f"{status}: {reason}: {', '.join(dict.fromkeys(names))}"
        yield from _wrap(line) if verbose or status is Status.ERROR else [clip(printable(line), WIDTH)]
    if unrun:
        yield f"{plural(unrun, 'case')} judged without running all or part of the model (runtime.not-run)"


def _summary(report: Report) -> Iterator[str]:
    counts = Counter(result.status for result in report.results)
    if report.command == "run":
        listed = [result for result in report.results if len(report.results) <= _MOST_ITEMS or result.hashes]
        yield from [""] if listed else []
        for result in listed:
            yield f"{result.status:<11} {printable(result.id)}{_tensors(result.tensors)}"
            yield from _hashes(result)
        yield ""
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) or "nothing judged"
    yield f"{report.verdict.upper()}{' (strict)' if report.strict else ''}: {tally}"
