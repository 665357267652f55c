"""One model, loaded in one way: what the suites that take models start from."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TypeVar

from gguf_conformance.generators.models import main_model_of, write_model
from gguf_conformance.reports import Severity

from ..architectures import ModelView
from ..container import Model, open_model
from ..container.remote import Location
from ..rules.judgement import Judgement
from ..rules.rule import SPEC, Problem, rule
from ..rules.subject import Subject
from ..targets.driver import LoadOptions
from ..targets.target import UNKNOWN_TO_TARGET, Session
from ..targets.worker import DriverWorker, Failure
from .bench import Bench
from .observe import UNLOAD, Observation, Steps, observe, steps_for
from .probes import probes_for
from .rounding import noise_in
from .selection import Selection
from .specimens import Specimen
from .suite import Case, Unsupported

# What a slow disk manages, in bytes a second. A large file gets that much more time.
_SLOW_DISK = 10e6
# What one slow core quantizes, in weights a second.
_SLOW_QUANTIZER = 1e6

NO_OUTPUTS = "the model ran, and the target gives no outputs"

_NAMED = re.compile(r"(?:tensor|key|in model:) '?([\w-]+(?:\.[\w-]+)+)|^'([^']+)':")


@dataclass(frozen=True, kw_only=True)
class ModelCase(Case):
    specimen: Specimen
    options: LoadOptions

    @property
    def group(self) -> Hashable:
        return self.specimen


M = TypeVar("M", bound=ModelCase)


def every_loading(suite: str, selection: Selection) -> Iterator[ModelCase]:
    for specimen in selection.specimens:
        for mode, options in specimen.loadings(selection.target.repacks).items():
            yield ModelCase(id=specimen.case_id(suite, mode), specimen=specimen, options=options)


@dataclass(frozen=True)
class Trial:
    model: Model
    # None for a user's file whose keys are faulty.
    view: ModelView | None
    options: LoadOptions
    steps: Steps
    original: Observation
    worker: DriverWorker
    timeout: float
    # The NMSE that the target's own rounding may give this model. 0 if it computes in F32 throughout.
    noise: float = 0.0

    def session(self, path: Location) -> Session:
        return Session(self.worker, path, self.options, self.timeout)

    def reload(self, path: Path) -> Observation:
        """Observe a file made from the original, taking the steps that worked on that."""
        calls = {name: call for name, call in self.steps.calls.items() if name not in self.original.failures}
        observed = observe(self.session(path), calls)
        return replace(observed, unloading=None) if self.original.unloading else observed

    def rewrite(self, method: str, *arguments: object) -> Failure | None:
        """Have one of the target's tools write a file."""
        timeout = self.timeout + self.model.parameter_count // _SLOW_QUANTIZER
        failure: Failure | None = self.worker.ask(method, *arguments, timeout=timeout)
        return failure

    def not_run(self) -> dict[str, str]:
        """The reason for each output that is absent through no fault of the target."""
        failures = self.original.failures.items()
        absent = {name: failure.message for name, failure in failures if failure.kind == "unsupported"}
        unseen = (name for name, output in self.original.outputs.items() if output == [])
        return self.steps.skipped | absent | dict.fromkeys(unseen, NO_OUTPUTS)


def on_loaded_model(judge: Callable[[M, Trial, Bench], Judgement]) -> Callable[[M, Bench], Judgement]:
    """A suite's judge, from one that is called only if the target loads the case's model."""

    @wraps(judge)
    def judge_if_loaded(case: M, bench: Bench) -> Judgement:
        # To a target that reads only the format, a file without tensors is like any other.
        if case.specimen.is_vocabulary and bench.settings.target.profile != SPEC:
            raise Unsupported("the file is a vocabulary, without tensors")
        trial = bench.once(_start_trial, case.specimen, case.options)
        require_support(trial.original.loaded)
        refusal = Judgement().run([target_loads_the_model], trial)
        return refusal if refusal.findings else judge(case, trial, bench)

    return judge_if_loaded


def _start_trial(bench: Bench, specimen: Specimen, options: LoadOptions) -> Trial:
    model, view, main_model = bench.once(_open_specimen, specimen)
    if view is None:
        steps = Steps(skipped={"outputs": "the file's keys are faulty; see `gguf-conformance check`"})
    else:
        recipe = specimen.recipe
        probes = probes_for(view.vocab, recipe.id if recipe else None)
        steps = steps_for(view, probes, options.mtp, main_model, recipe.variant.cannot_run if recipe else None)
    options = options._replace(threads=bench.settings.threads, device=bench.settings.target.offloads_to)
    timeout = bench.settings.timeout + model.size // _SLOW_DISK
    original = observe(Session(bench.worker, model.path, options, timeout), steps.calls)
    noise = noise_in(view, bench.settings.target.noise) if view else 0.0
    return Trial(model, view, options, steps, original, bench.worker, timeout, noise)


def _open_specimen(bench: Bench, specimen: Specimen) -> tuple[Model, ModelView | None, Path | None]:
    """The model, its view if its keys are sound, and the path of a main model for it to draft for."""
    if (recipe := specimen.recipe) is None:
        assert specimen.path
        subject = Subject(open_model(specimen.path))
        return subject.model, None if subject.key_faults else subject.view, None
    path, main_path = bench.shared / "original.gguf", bench.shared / "main-model.gguf"
    write_model(recipe, path)
    subject = Subject(open_model(path))
    if main_model := main_model_of(recipe, subject.view):
        write_model(main_model, main_path)
    return subject.model, subject.view, main_path if main_model else None


def require_support(outcome: object) -> None:
    """For targets that cannot list what they support, and say so only when asked."""
    if isinstance(outcome, Failure) and outcome.kind == "unsupported":
        raise Unsupported(outcome.message)
    if isinstance(outcome, Failure) and "unknown model architecture" in outcome.message:
        raise Unsupported(UNKNOWN_TO_TARGET)


def failure_problem(step: str, failure: Failure, what: str) -> Problem:
    """The subject is the key or tensor that the target blames, so that a baseline can tell causes apart."""
    named = _NAMED.search(failure.message) if failure.kind == "refused" else None
    subject = (named[1] or named[2]) if named else step
    message = f"the target {failure.verb} when {what}: {failure.message}"
    return Problem(subject, "success", failure.kind, message, kind=failure.ending, backtrace=failure.backtrace)


def failure_problems(observed: Observation, step: str, file: str, model: str) -> Iterator[Problem]:
    """Whatever failed with a file made from the original. `file` and `model` are what the messages call it."""
    if isinstance(observed.loaded, Failure):
        yield failure_problem(step, observed.loaded, f"loading {file}")
    for name, failure in observed.failures.items():
        yield failure_problem(name, failure, f"computing the {name} of {model}")
    if observed.unloading:
        yield failure_problem(UNLOAD, observed.unloading, f"freeing {model}")


@rule("load.failed", Severity.ERROR)
def target_loads_the_model(trial: Trial) -> Iterator[Problem]:
    """The target loads the model, without crashing or hanging."""
    if isinstance(trial.original.loaded, Failure):
        yield failure_problem("load", trial.original.loaded, "loading the model")


@rule("load.run", Severity.ERROR)
def model_runs(trial: Trial) -> Iterator[Problem]:
    """The target tokenizes, decodes and drafts with the model, and frees it, without failing, crashing or hanging.

    Every suite that starts from the model's outputs reports this, since it has nothing to compare without them.
    """
    for name, failure in trial.original.failures.items():
        if failure.kind != "unsupported":
            yield failure_problem(name, failure, f"computing the {name}")
    if trial.original.unloading:
        yield failure_problem(UNLOAD, trial.original.unloading, "freeing the model")


@rule("runtime.not-run", Severity.INFO)
def skipped_steps_are_noted(reasons: Mapping[str, str]) -> Iterator[Problem]:
    """Some outputs could not be had from this model or target; everything else was still checked."""
    return (Problem(name, message=f"not checked: {reason}") for name, reason in reasons.items())


def judge_original(trial: Trial) -> Judgement:
    """Why the original model gave fewer outputs than it might."""
    return Judgement().run([model_runs], trial).run([skipped_steps_are_noted], trial.not_run())
