"""What to do next: run a case again, accept a change, or look a defect up."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .acceptance import accepting_entry
from .case_id import CaseId
from .causes import Cause
from .display import printable
from .model import Report, Result, State
from .naming import has_shipped_baseline, is_past

PROGRAM = "gguf-conformance"
_MOST_ENTRY_LINES = 25


def rerun(report: Report, cause: Cause) -> str | None:
    """The command that fails in the same way, if the cause fails the run and one case can show it."""
    result, finding = cause.occurrences[0]
    # Only a run of all the cases that an entry covers can tell that it is stale.
    is_stale_entry = finding.state is State.FIXED and not is_past(finding)
    if report.command != "run" or is_stale_entry or finding not in result.failing(report.strict):
        return None
    # A variant with a dot in it is the name of a user's file, and released reports do not say where that is.
    if "." in CaseId.parse(result.id).variant and not (report.selection and report.selection.models):
        return None
    strict = [] if finding in result.failing(strict=False) else ["--strict"]
    words = [*_tested(report, result), *_selection(report, result), *_gate(report), *strict, "--keep", "out/"]
    return f"{PROGRAM} run {shlex.join(map(printable, words))}"


def _tested(report: Report, result: Result) -> Iterator[str]:
    converts = CaseId.parse(result.id).suite == "convert"
    tested = (report.converter if converts else None) or report.target
    if tested and tested.given:
        yield from ("--converter" if converts else "--target", tested.given)
    if tested and tested.device and not converts:
        yield from ("--device", tested.device)
    for plugin in report.plugins or ():
        yield from ("--plugin", plugin.given) if plugin.given else ()


def _gate(report: Report) -> Iterator[str]:
    if report.gate and report.gate.against:
        yield from ("--against", report.gate.against)
    if report.gate and report.gate.baseline:
        yield from ("--baseline", report.gate.baseline)


def _selection(report: Report, result: Result) -> Iterator[str]:
    models = report.selection.models if report.selection else ()
    for model in models:
        yield from ("--model", model)
    yield from ("--case", result.id)
    # Few suites run on the user's models unless named, and an undeclared architecture goes under the first that runs.
    case = CaseId.parse(result.id)
    if models or case.variant == "undeclared":
        yield from ("--suite", case.suite)


class Acceptance(NamedTuple):
    sentence: str
    # TOML, or empty if the sentence says how else to get it.
    entry: str


def acceptance(report: Report, *, whole: bool = False) -> Acceptance | None:
    """How to accept what failed a gate."""
    if not (report.gate and (entry := accepting_entry(report))):
        return None
    file = report.gate.baseline_file
    if not whole and len(entry.splitlines()) > _MOST_ENTRY_LINES:
        use = "" if file else ", to pass with --baseline FILE"
        return Acceptance(f"If this is intended, --write-baseline {file or 'FILE'} writes the entries for it{use}.", "")
    step = f"add this to {file}" if file else "save this as FILE and pass it with --baseline FILE"
    return Acceptance(f"If this is intended, {step}:", _printable_toml(entry))


def _printable_toml(text: str) -> str:
    """As `printable`, in TOML's own escapes. Such characters are only ever inside its strings."""
    escaped = re.sub(r"[^\n -~]", lambda char: char[0] if char[0].isprintable() else f"\\U{ord(char[0]):08x}", text)
    return escaped.replace("##[", "##\\u005b").rstrip("\n")


def explanation(report: Report, causes: Iterable[Cause]) -> str | None:
    """The command that explains the first of these that is new or a shipped defect."""
    for cause in causes:
        if cause.finding.state is State.NEW or cause.finding.label or (cause.defect and has_shipped_baseline(report)):
            return f"{PROGRAM} explain {shlex.quote(printable(cause.name))}"
    return None
