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
_HEADERS = {"run": ("", "expected", "actual"), "check": ("", "expected", "actual"), "diff": ("", "A", "B")}


@dataclass
class _Cause:
    """A finding, and every result that has one like it."""

    finding: Finding
    results: list[Result] = field(default_factory=list)


def render(report: Report, *, verbose: bool = False) -> str:
    head = [*_heading(report), *(line for note in report.notes for line in _wrap(f"note: {note}"))]
    if report.command == "run":
        body = list(_causes(report, verbose))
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
        baseline = f", baseline {printable(report.baseline.name)}" if report.baseline else ""
        yield f"target {target.name} {target.version}{commit}{label}{baseline}"


def _tensors(counts: TensorCounts | None) -> str:
    return f"   {counts.identical}/{max(counts.expected, counts.actual)} tensors identical" if counts else ""


def _result(report: Report, result: Result, verbose: bool) -> Iterator[str]:
    yield f"{result.status.upper()} {printable(result.id)}{_tensors(result.tensors)}"
    if result.reason:
        yield from _wrap(result.reason, "  ")
    for finding in result.findings:
        yield from _wrap(f"{finding.severity} {finding.rule}: {finding.message}", "  ")
        if verbose or finding.severity is not Severity.INFO:
            yield from _items(report, finding.items, verbose)
    reasons = Counter((result.blocked or {}).values())
    for reason, count in reasons.items():
        yield from _wrap(f"{plural(count, 'rule')} not run: {reason}", "  ")
    hashes = [
        (printable(row.name), row.expected_sha256 or "-", row.actual_sha256 or "-") for row in result.hashes or ()
    ]
    yield from table(hashes, indent="    ")
    yield ""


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
    headers = (*_HEADERS[report.command], "") if any(map(_has_values, shown)) else ()
    yield from table(rows, headers, "    ")
    if len(shown) < len(items):
        yield f"    and {len(items) - len(shown)} more"


def _has_values(item: Item) -> bool:
    return item.expected is not None or item.actual is not None


def _general(result: Result, subject: str) -> str:
    """A subject without its architecture and block number, so that cases with one cause fall together."""
    return re.sub(r"\d+", "N", subject.removeprefix(result.id.split("/")[1] + "."))


def _causes(report: Report, verbose: bool) -> Iterator[str]:
    causes: dict[object, _Cause] = {}
    for result in report.results:
        for finding in result.findings:
            if finding.state is State.FIXED or (finding.state is State.NEW and finding.severity is not Severity.INFO):
                subjects = frozenset(_general(result, item.subject) for item in finding.items)
                causes.setdefault((finding.rule, finding.state, subjects), _Cause(finding)).results.append(result)
    order = list(Severity)
    ranked = sorted(causes.values(), key=lambda cause: (order.index(cause.finding.severity), -len(cause.results)))
    used = 0
    for shown, cause in enumerate(ranked):
        lines = list(_cause(report, cause, verbose))
        used += len(lines)
        if shown and used > _LINES_FOR_CAUSES and not verbose:
            rules = Counter(rest.finding.rule for rest in ranked[shown:])
            listed = ", ".join(f"{rule} ({count})" for rule, count in rules.items())
            yield ""
            yield from _wrap(f"{plural(len(ranked) - shown, 'more cause')}, shown by --verbose: {listed}")
            return
        yield from lines


def _cause(report: Report, cause: _Cause, verbose: bool) -> Iterator[str]:
    finding, first = cause.finding, cause.results[0]
    label = "FIXED" if finding.state is State.FIXED else "FAIL" if finding.severity is Severity.ERROR else "WARN"
    others = f" and {len(cause.results) - 1} more" if len(cause.results) > 1 else ""
    yield ""
    yield f"{label} {printable(first.id)}{others}{_tensors(first.tensors)}"
    yield from _wrap(f"{finding.rule}: {finding.message}", "  ")
    yield from _items(report, finding.items, verbose)
    if verbose and others:
        yield from _wrap("also: " + " ".join(result.id for result in cause.results[1:]), "  ")
    if first.kept:
        yield f"  files: {printable(first.kept)}"
    elif label == "FAIL" and not first.id.split("/")[2].lower().endswith(".gguf"):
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
    width = WIDTH - 12 - max(len(name) for name, _ in shown)
    rows = [
        (printable(name), len(results[name]), clip(printable(reason), width) if most_lines else printable(reason))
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
    if report.command == "run" and len(report.results) <= 6:
        yield ""
        yield from (
            f"{result.status:<11} {printable(result.id)}{_tensors(result.tensors)}" for result in report.results
        )
    yield ""
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) or "nothing judged"
    yield f"{report.verdict.upper()}{' (strict)' if report.strict else ''}: {tally}"
