"""One self-contained page: the verdict and its causes, a matrix of architectures by suites, and every result."""

import base64
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from . import charts, naming
from .advice import acceptance, rerun
from .causes import Cause, Standing, all_causes, remaining_of
from .counts import coverage, outcome, outcomes, summary_of, tally, verdict
from .display import printable, show
from .ladders import tables_of
from .model import Report, Result, Severity, State, Status
from .rows import row_of

_TEMPLATES = Path(__file__).parent / "templates"
# The worst outcome of a cell's results gives it its colour.
_WORST_FIRST = (Status.FAIL, Status.ERROR, Status.KNOWN, Status.PASS, Status.BLOCKED, Status.UNSUPPORTED)
# The NMSE at which a bar starts, about that of float32's rounding, and the one at which it is full.
_NO_BAR, _FULL_BAR = 1e-15, 1.0
# The results that are shown at once.
_PAGE = 50
_ALL = ""


class _Entry(NamedTuple):
    """A result as the page's script gets it."""

    id: str
    outcome: Status
    tensors: str
    # The numbers of the fragments that make its body, and of its causes.
    fragments: list[int]
    causes: list[int]


def _bar_length(nmse: float) -> str:
    """On a logarithmic scale."""
    return f"{math.log(min(max(nmse, _NO_BAR), _FULL_BAR) / _NO_BAR, _FULL_BAR / _NO_BAR):.0%}"


def render(report: Report) -> str:
    environment, parts = _environment(report), all_causes(report)
    causes = [cause for each in parts.values() for cause in each]
    remaining = remaining_of(parts)
    numbers = {id(cause): number for number, cause in enumerate(causes)}
    # Thousands of results have the very same findings, so the page holds each fragment once.
    fragments: dict[str, int] = {}
    macros, causes_of = environment.get_template("fragments.html").module, _causes_by_result(causes)
    entries = [
        _Entry(
            printable(result.id),
            outcome(report, result),
            naming.describe_tensors(result),
            [fragments.setdefault(each, len(fragments)) for each in _fragments(macros, result)],
            causes_of[result.id],
        )
        for result in report.results
    ]
    entries.sort(key=lambda entry: _WORST_FIRST.index(entry.outcome))
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    return environment.get_template("report.html").render(
        verdict=verdict(report),
        tally=tally(report),
        outcomes=outcomes(report),
        parts=parts,
        remaining=remaining,
        counts=list(coverage(report, remaining)),
        accept=acceptance(report, whole=True),
        number_of=lambda cause: numbers[id(cause)],
        tables=tables_of(report),
        matrix=_matrix(report),
        entries=entries,
        entries_json=htmlsafe_json_dumps(entries, separators=(",", ":")),
        fragments=list(fragments),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _environment(report: Report) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(show=lambda value: show(value, 200), bar_length=_bar_length)
    helpers: tuple[Callable[..., Any], ...] = (rerun, row_of, summary_of)
    environment.globals.update({each.__name__: each for each in helpers})
    environment.globals.update(report=report, naming=naming, Standing=Standing, page=_PAGE, worst_first=_WORST_FIRST)
    environment.globals.update(charts=charts)
    return environment


def _causes_by_result(causes: list[Cause]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for number, cause in enumerate(causes):
        for result in cause.results:
            found[result.id].append(number)
    return found


def _fragments(macros: Any, result: Result) -> Iterator[str]:
    """What is new comes first, and remarks last."""
    if result.reason:
        yield macros.reason(result)
    severities, states = list(Severity), list(State)
    for finding in sorted(
        result.findings,
        key=lambda each: (each.severity is Severity.INFO, states.index(each.state), severities.index(each.severity)),
    ):
        yield macros.finding(result, finding)
    for name, deviation in (result.deviations or {}).items():
        yield macros.deviation(name, deviation)
    if any((result.tensor_errors or {}).values()):
        yield macros.tensor_errors(result.tensor_errors)
    if result.compared or result.blocked:
        yield macros.compared(result)


def _matrix(report: Report) -> dict[str, dict[str, Counter[Status]]]:
    """By architecture and suite. The first row is of all architectures, and then those that fail lead."""
    rows: dict[str, dict[str, Counter[Status]]] = defaultdict(lambda: defaultdict(Counter))
    failing = set()
    for result in report.results:
        if architecture := naming.architecture_of(report, result):
            status = outcome(report, result)
            if status in (Status.FAIL, Status.ERROR):
                failing.add(architecture)
            for row in (_ALL, architecture):
                rows[row][naming.suite_of(report, result)][status] += 1
    return {name: dict(rows[name]) for name in sorted(rows, key=lambda name: (name != _ALL, name not in failing, name))}
