"""One self-contained page: a matrix of architectures by suites, filters, and each failure's values."""

import base64
import hashlib
import math
from collections import Counter, defaultdict
from pathlib import Path

import jinja2

from .causes import architecture_of, column_names, describe_target, known_defects, remarks, suite_of, tally
from .display import printable, show
from .model import Report, Result, Status

_TEMPLATES = Path(__file__).parent / "templates"
# The worst status of a cell's results gives it its colour.
_WORST_FIRST = (Status.FAIL, Status.ERROR, Status.KNOWN, Status.PASS, Status.BLOCKED, Status.UNSUPPORTED)
# The NMSE at which a bar starts, about that of float32's rounding, and the one at which it is full.
_NO_BAR, _FULL_BAR = 1e-15, 1.0


def _bar_length(nmse: float) -> str:
    """On a logarithmic scale."""
    return f"{math.log(min(max(nmse, _NO_BAR), _FULL_BAR) / _NO_BAR, _FULL_BAR / _NO_BAR):.0%}"


def render(report: Report) -> str:
    def status(result: Result) -> Status:
        return Status.FAIL if result.failing(report.strict) else result.status

    matrix: dict[str, dict[str, Counter[Status]]] = defaultdict(lambda: defaultdict(Counter))
    for result in report.results:
        if architecture := architecture_of(report, result):
            matrix[architecture][suite_of(report, result)][status(result)] += 1
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["show"] = lambda value: show(value, 200)
    environment.filters["bar_length"] = _bar_length
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    return environment.get_template("report.html").render(
        report=report,
        headline=tally(report),
        target=describe_target(report),
        suites=list(dict.fromkeys(suite_of(report, result) for result in report.results)),
        notes=remarks(report),
        matrix=sorted(matrix.items()),
        statuses=[each for each in _WORST_FIRST if each in set(map(status, report.results))],
        results=sorted(report.results, key=lambda result: _WORST_FIRST.index(status(result))),
        status=status,
        columns=lambda result: column_names(report, result),
        defects=known_defects(report),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
