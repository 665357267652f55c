"""One model in one mode: what every suite starts from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from ..architectures import ModelView
from ..container import Model
from ..rules.rule import Problem, rule
from ..targets.worker import Failure
from .modes import Mode
from .observe import Observation, Steps

UNKNOWN_TO_TARGET = "the target does not know the architecture"

_NAMED = re.compile(r"(?:tensor|key|in model:) '?([\w-]+(?:\.[\w-]+)+)|^'([^']+)':")


@dataclass(frozen=True)
class Trial:
    model: Model
    # None for a user's file whose keys are faulty.
    view: ModelView | None
    mode: Mode
    steps: Steps
    original: Observation

    def not_run(self, *, or_failed: bool) -> dict[str, str]:
        """The reason for each output that is absent."""
        failures = self.original.failures.items()
        absent = {name: failure.message for name, failure in failures if or_failed or failure.kind == "unsupported"}
        unseen = (name for name, output in self.original.outputs.items() if output == [])
        return self.steps.skipped | absent | dict.fromkeys(unseen, "the model ran, and the target gives no outputs")


def unsupported_reason(outcome: object) -> str | None:
    """For targets that cannot list what they support, and say so only when asked."""
    if not isinstance(outcome, Failure):
        return None
    if outcome.kind == "unsupported":
        return outcome.message
    return UNKNOWN_TO_TARGET if "unknown model architecture" in outcome.message else None


def failure_problem(step: str, failure: Failure, what: str) -> Problem:
    """The subject is the key or tensor that the target blames, so that a baseline can tell causes apart."""
    named = _NAMED.search(failure.message) if failure.kind == "refused" else None
    outcome = {"crashed": "crashes", "timeout": "hangs"}.get(failure.kind, "fails")
    subject = (named[1] or named[2]) if named else step
    return Problem(subject, "success", failure.kind, f"the target {outcome} when {what}: {failure.message}")


def failure_problems(observed: Observation, step: str, file: str, model: str) -> Iterator[Problem]:
    """Whatever failed with a file made from the original. `file` and `model` are what the messages call it."""
    if isinstance(observed.loaded, Failure):
        yield failure_problem(step, observed.loaded, f"loading {file}")
    for name, failure in observed.failures.items():
        yield failure_problem(name, failure, f"computing the {name} of {model}")


@rule("load.failed", Severity.ERROR)
def target_loads_the_model(trial: Trial) -> Iterator[Problem]:
    """The target loads the model, without crashing or hanging."""
    if isinstance(trial.original.loaded, Failure):
        yield failure_problem("load", trial.original.loaded, "loading the model")


@rule("runtime.not-run", Severity.INFO)
def skipped_steps_are_noted(reasons: Mapping[str, str]) -> Iterator[Problem]:
    """Some outputs could not be had from this model or target; everything else was still checked."""
    return (Problem(name, message=f"not checked: {reason}") for name, reason in reasons.items())
