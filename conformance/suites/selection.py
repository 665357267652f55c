"""Decide which jobs to run, and which results are settled without running anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from gguf_conformance.generators.recipes import Recipe, recipes_of
from gguf_conformance.reports import Result, Severity, Status

from ..architectures import KeyFault
from ..architectures.registry import NOT_LOADABLE, architecture_name, architectures, view_of
from ..container import FormatError, Model, open_model
from ..errors import ConformanceError
from ..rules.judge import judge_files
from ..rules.keys import architecture_is_named
from ..rules.rule import SPEC, Problem, rule
from ..rules.unreadable import judge_unreadable
from ..targets.target import Target
from .coverage import case_modes, model_modes
from .jobs import Job
from .modes import Mode, has_mtp
from .reject import REJECT, faults_for
from .split import OWN_TOOL
from .trial import UNKNOWN_TO_TARGET

UNDECLARED = "undeclared"


def matches(name: str, globs: Sequence[str]) -> bool:
    """No globs match everything."""
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def select_recipes(globs: Sequence[str], also_known: Sequence[str] = ()) -> list[Recipe]:
    """The cases of the matching architectures. A glob that matches nothing is an error."""
    for glob in globs:
        if not any(matches(name, [glob]) for name in (*architectures(), *also_known)):
            raise ConformanceError(f"no architecture matches '{glob}'; see `gguf-conformance list architectures`")
    return [recipe for name in architectures() if matches(name, globs) for recipe in recipes_of(name).values()]


@rule("target.undeclared-architecture", Severity.WARNING)
def architectures_are_declared(name: str) -> Iterator[Problem]:
    """Every architecture that the target knows has a declaration here, and so has tests."""
    if name not in NOT_LOADABLE:
        yield Problem(name, message="the target knows this architecture and the suite does not, so it is not tested")


def _lacking(target: Target, suite: str, mode: Mode) -> str | None:
    needs = {"resave": {"resave"}, "quantize": {"quantize"}}.get(suite, {"load"})
    if mode.name == OWN_TOOL:
        needs = {"split", "merge"}
    elif suite == "split" and target.profile == SPEC:
        return "the specification says nothing of shards"
    return f"the target has no {min(absent)} operation" if (absent := needs & target.lacks) else None


def suites_of(target: Target, suites: Sequence[str]) -> list[str]:
    """Those that the target can take some part in."""
    modes = {"split": (Mode(), Mode(OWN_TOOL))}
    return [suite for suite in suites if not all(_lacking(target, suite, mode) for mode in modes.get(suite, [Mode()]))]


@dataclass(frozen=True)
class Selection:
    target: Target
    suites: Sequence[str]
    architectures: Sequence[str] = ()
    # Globs over result ids.
    cases: Sequence[str] = ()

    def generated(self) -> Iterator[Job | Result]:
        known = list(self.target.architectures or ())
        for recipe in select_recipes(self.architectures, known):
            modes = {suite: case_modes(suite, recipe, self.target.repacks) for suite in self.suites}
            yield from self._work(recipe.architecture.name, recipe.id, modes, None)
        for case_id in faults_for(self.target.profile) if REJECT in self.suites else ():
            if matches(name := case_id.partition("/")[0], self.architectures):
                yield from self._work(name, case_id, {REJECT: [Mode()]}, None)
        for name in known:
            result_id = f"{self.suites[0]}/{name}/{UNDECLARED}"
            if name not in architectures() and matches(name, self.architectures) and matches(result_id, self.cases):
                reason = NOT_LOADABLE.get(name, "the suite has no declaration for it")
                findings = tuple(architectures_are_declared(name))
                yield Result(id=result_id, status=Status.UNSUPPORTED, reason=reason, findings=findings)

    def own(self, paths: Sequence[Path]) -> Iterator[Job | Result]:
        """Work for the user's own files. Damaged ones fail here, before any native code sees them."""
        seen: dict[Path, str] = {}
        for path in paths:
            try:
                model = open_model(path)
                findings = judge_files(model).findings or architecture_is_named(model)
                path, name = path.with_name(model.path.name), architecture_name(model) or "unknown"
            except FormatError as error:
                findings, name = judge_unreadable(error), "unknown"
            if path.resolve() in seen or not matches(name, self.architectures):
                continue
            seen[path.resolve()] = case_id = _distinct(f"{name.replace('/', '_')}/{path.name}", list(seen.values()))
            if findings:
                for suite in self.suites:
                    yield Result(id=f"{suite}/{case_id}", status=Status.FAIL, findings=tuple(findings))
            else:
                yield from self._work(name, case_id, self._modes(model), path)

    def _modes(self, model: Model) -> dict[str, list[Mode]]:
        try:
            mtp = has_mtp(view_of(model))
        except KeyFault:
            mtp = False
        repack = model.is_quantized and self.target.repacks
        return {suite: model_modes(suite, mtp=mtp, repack=repack) for suite in self.suites}

    def _work(self, name: str, case_id: str, modes: dict[str, list[Mode]], path: Path | None) -> Iterator[Job | Result]:
        runs = []
        for mode in dict.fromkeys(mode for own in modes.values() for mode in own):
            suites = []
            for suite in self.suites:
                result_id = mode.result_id(suite, case_id)
                if mode not in modes.get(suite, ()) or not matches(result_id, self.cases):
                    continue
                if reason := _lacking(self.target, suite, mode) or self._unsupported(name, suite):
                    yield Result(id=result_id, status=Status.UNSUPPORTED, reason=reason)
                else:
                    suites.append(suite)
            if suites:
                runs.append((mode, tuple(suites)))
        if runs:
            yield Job(case_id, tuple(runs), path)

    def _unsupported(self, name: str, suite: str) -> str | None:
        known = self.target.architectures
        if known is None:
            return None
        if name not in known:
            return UNKNOWN_TO_TARGET
        return (
            "the target declares that it cannot save the architecture"
            if suite == "resave" and not known[name]
            else None
        )


def _distinct(case_id: str, taken: Sequence[str]) -> str:
    """Files of one name in different folders must not share an id."""
    candidates = (case_id, *(f"{case_id}~{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)
