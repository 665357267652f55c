"""Decide which cases to run together, and which are settled without running anything."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gguf_conformance.generators.recipes import require_known
from gguf_conformance.reports import CaseId, Result, Status

from ..architectures.registry import NOT_LOADABLE, architectures
from ..errors import ConformanceError
from ..globs import matches
from ..rules.judgement import Judgement
from .bench import Bench
from .selection import Selection
from .suite import Case, Suite
from .support import UNDECLARED, architectures_are_declared


@dataclass(frozen=True)
class Job:
    """The cases of one group, each with its suite's judge."""

    cases: tuple[tuple[Case, Callable[[Any, Bench], Judgement]], ...]
    cost: int = 1


def selected_cases(suite: Suite[Any], selection: Selection) -> Iterator[Case]:
    for case in suite.cases(selection):
        # The user's own models were selected by their architectures' real names, which an id may spell otherwise.
        if (selection.paths or selection.includes(case.id.architecture)) and matches(str(case.id), selection.cases):
            yield case


def agenda(suites: Sequence[Suite[Any]], selection: Selection) -> list[Job | Result]:
    """The order does not vary between runs, so that shards divide the work alike."""
    if not selection.paths:
        require_known(selection.architectures, list(selection.target.architectures or ()))
    groups: dict[Hashable, list[tuple[Suite[Any], Case]]] = defaultdict(list)
    for suite in suites:
        for case in selected_cases(suite, selection):
            groups[case.group].append((suite, case))
    work = [each for group in groups.values() for each in _work_of(group, selection)]
    work += _damaged(suites, selection) if selection.paths else _undeclared(suites, selection)
    if not work:
        raise ConformanceError(f"nothing matches the selection{_what_there_is(suites, selection)}")
    return work


def _work_of(group: Sequence[tuple[Suite[Any], Case]], selection: Selection) -> Iterator[Job | Result]:
    runnable = []
    for suite, case in group:
        if reason := selection.target.lacking(case.needs or suite.needs[0], case.id.architecture):
            yield Result(id=str(case.id), status=Status.UNSUPPORTED, reason=reason)
        else:
            runnable.append((case, suite.judge))
    if runnable:
        yield Job(tuple(runnable), max(suite.cost for suite, _ in group))


def _damaged(suites: Sequence[Suite[Any]], selection: Selection) -> Iterator[Result]:
    """These fail here, before any native code sees them."""
    for specimen in selection.found:
        if specimen.damage:
            yield from (specimen.damage.result(str(specimen.case_id(suite.name))) for suite in suites)


def _undeclared(suites: Sequence[Suite[Any]], selection: Selection) -> Iterator[Result]:
    """One result for each architecture that only the target knows, under the first suite that tests its loader."""
    first = next((suite for suite in suites if not suite.tests_a_converter), None)
    for name in (selection.target.architectures or ()) if first else ():
        assert first
        result_id = str(CaseId(first.name, name, UNDECLARED))
        if name not in architectures() and selection.includes(name) and matches(result_id, selection.cases):
            reason = NOT_LOADABLE.get(name, "the suite has no declaration for it")
            findings = tuple(architectures_are_declared(name))
            yield Result(id=result_id, status=Status.UNSUPPORTED, reason=reason, findings=findings)


def _what_there_is(suites: Sequence[Suite[Any]], selection: Selection) -> str:
    if any(suite.takes_models for suite in suites):
        return "; see `gguf-conformance list cases`"
    names = sorted({case.id.architecture for suite in suites for case in suite.cases(selection)})
    inputs = " or ".join(suite.takes for suite in suites)
    return f": no {inputs} has such an architecture and id; they are of {', '.join(names)}"
