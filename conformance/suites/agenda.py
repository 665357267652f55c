"""Decide which cases to run together, and which are settled without running anything."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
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
    # Some suites plan each model to list its cases, so a quick run shows them no others.
    for case in suite.cases(replace(selection, recipes=suite.quick_recipes) if selection.quick else selection):
        # The user's own models were selected by their architectures' real names, which an id may spell otherwise.
        is_included = selection.paths or selection.includes(case.id.architecture)
        if is_included and matches(str(case.id), selection.cases) and (not selection.quick or suite.is_quick(case.id)):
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
    _require_matches([case_id for each in work for case_id in _ids(each)], suites, selection)
    return work


def digest_of(work: Sequence[Job | Result]) -> str:
    """The same for two runs only if their shards fit together."""
    return hashlib.sha256(ascii([list(map(str, _ids(each))) for each in work]).encode()).hexdigest()


def idle_suites(names: Sequence[str], work: Sequence[Job | Result]) -> list[str]:
    busy = {case_id.suite for each in work for case_id in _ids(each)}
    return [name for name in dict.fromkeys(names) if name not in busy]


def _ids(work: Job | Result) -> list[CaseId]:
    return [case.id for case, _ in work.cases] if isinstance(work, Job) else [CaseId.parse(work.id)]


def _require_matches(ids: Sequence[CaseId], suites: Sequence[Suite[Any]], selection: Selection) -> None:
    """A glob with a slip in it must not pass for the sake of another that matches."""
    texts, names = set(map(str, ids)), {case_id.architecture for case_id in ids}
    # An id spells a slash in the name of a user's architecture as an underscore.
    architectures = [glob.replace("/", "_") for glob in selection.architectures]
    for option, globs, found in (("--case", selection.cases, texts), ("--arch", architectures, names)):
        for glob in globs:
            if glob not in found and not any(matches(each, [glob]) for each in found):
                raise ConformanceError(f"{option} '{glob}' matches no selected case{_what_there_is(suites, selection)}")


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
    if selection.paths:
        return "; a model's cases are <suite>/<architecture>/<file name>[/<mode>]"
    if selection.quick:
        return "; --quick runs only those of `gguf-conformance list cases --quick`"
    if any(suite.takes_models for suite in suites):
        return "; see `gguf-conformance list cases`"
    names = sorted({case.id.architecture for suite in suites for case in suite.cases(selection)})
    inputs = " or ".join(suite.takes for suite in suites)
    return f": no {inputs} has such an architecture and id; they are of {', '.join(names)}"
