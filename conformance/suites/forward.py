"""Suite `forward`: the target computes what the reference forward pass does."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.plan import start
from gguf_conformance.reports import Deviation, Severity

from ..container import Model, open_model
from ..reference.forward import NoReference
from ..reference.forward.definition import NO_PASS, definition_of
from ..rules.judgement import Judgement
from ..rules.rule import Problem, rule
from ..targets.target import Capability
from ..targets.worker import Failure
from .bench import Bench
from .expected.comparison import Comparison
from .expected.models import comparable
from .expected.outcome import Outcome, outcome_of
from .expected.readings import Readings
from .expected.tolerance import EXACT, tolerance_for
from .observe import TOKEN_IDS
from .quick import EVERY_ARCHITECTURE, MTP_HEADS, SHARED_CODE
from .rounding import on_spare_probes
from .selection import Selection
from .specimens import Specimen
from .suite import Suite, Unsupported
from .trial import (
    NO_OUTPUTS,
    ModelCase,
    Trial,
    every_loading,
    failure_problem,
    on_loaded_model,
    skipped_steps_are_noted,
)


@dataclass(frozen=True)
class Outcomes:
    """By the name of the output."""

    compared: dict[str, Outcome] = field(default_factory=dict)
    failed: dict[str, Failure] = field(default_factory=dict)


def _allowed(deviation: Deviation) -> str:
    return f"NMSE up to {deviation.tolerance:.0e}"


def _where(name: str, deviation: Deviation) -> str:
    if block := deviation.first_block:
        return f"the {name} differ first in {block}"
    return f"the {name} differ after the last block that the target shows" if deviation.blocks else f"the {name} differ"


def _problem(subject: str, message: str, output: str, found: Deviation) -> Problem:
    return Problem(subject, _allowed(found), f"{found.nmse:.1e}", message, _where(output, found), error=found.nmse)


@rule("forward.outputs", Severity.ERROR)
def outputs_are_the_references(outcomes: Outcomes) -> Iterator[Problem]:
    """Logits, embeddings and MTP logits are those that the reference forward pass computes from the file.

    The subject is the output. What `forward.ignored` and `forward.departure` explain is not counted again.
    """
    for name, outcome in outcomes.compared.items():
        if left := outcome.unexplained:
            yield _problem(name, "the target computes other outputs than the reference", name, left)


@rule("forward.ignored", Severity.ERROR)
def nothing_is_ignored(outcomes: Outcomes) -> Iterator[Problem]:
    """Each optional tensor and hparam that the model's outputs depend on has an effect in the target.

    Where a tiny model's outputs are wrong, each is left out in turn. The subject is one without which the target
    computes the very same.
    """
    blamed = {subject: each for each in reversed(outcomes.compared.items()) for subject in each[1].ignored}
    for subject, (name, outcome) in blamed.items():
        yield _problem(subject, "the target computes the same with and without these", name, outcome.deviation)


@rule("forward.departure", Severity.ERROR)
def definition_is_followed(outcomes: Outcomes) -> Iterator[Problem]:
    """The target makes none of the known departures from a model's definition.

    Where the outputs are wrong, the reference tries each that it knows for the architecture. The subject is one that
    brings the outputs together.
    """
    blamed = {departure: each for each in reversed(outcomes.compared.items()) for departure in each[1].departures}
    for departure, (name, outcome) in blamed.items():
        if not departure.slight:
            yield _problem(departure.name, departure.says, name, outcome.deviation)


@rule("forward.slight-departure", Severity.WARNING)
def definition_is_followed_closely(outcomes: Outcomes) -> Iterator[Problem]:
    """The target follows a model's definition even where that makes next to no difference to a published model.

    An example is a norm whose epsilon is built in as 1e-6, in a model whose other epsilon is 1e-6 too. The outputs are
    held against the reference with the same departure.
    """
    taken = dict.fromkeys(departure for outcome in outcomes.compared.values() for departure in outcome.departures)
    return (Problem(departure.name, message=departure.says) for departure in taken if departure.slight)


@rule("forward.run", Severity.ERROR)
def outputs_are_given(outcomes: Outcomes) -> Iterator[Problem]:
    """The target computes each output without failing, crashing or hanging."""
    return (failure_problem(name, failure, f"computing the {name}") for name, failure in outcomes.failed.items())


_RULES = (
    outputs_are_given,
    outputs_are_the_references,
    nothing_is_ignored,
    definition_is_followed,
    definition_is_followed_closely,
)


def _cases(selection: Selection) -> Iterator[ModelCase]:
    return (case for case in every_loading("forward", selection) if _has_outputs(case))


def _has_outputs(case: ModelCase) -> bool:
    """A user's file always gets a case, which may say why it has none."""
    if (recipe := case.specimen.recipe) is None:
        return True
    view, mtp = start(recipe.architecture, recipe.variant), recipe.architecture.mtp
    has_trunk = view.main_block_count > 0 and recipe.variant.part != "mtp"
    drafts = case.options.mtp and mtp is not None and view.block_count - view.main_block_count <= mtp.drafts
    return not recipe.variant.cannot_run and (has_trunk or drafts)


def _comparable_model(bench: Bench, specimen: Specimen, rounds: bool) -> Model | None:
    """A tiny model whose outputs are defined to the last token. None if the model itself serves."""
    recipe = specimen.recipe
    if recipe is None or (changed := comparable(recipe, rounds=rounds)) == recipe:
        return None
    write_model(changed, path := bench.shared / "compared.gguf")
    return open_model(path)


def _readings(bench: Bench, model: Model) -> Readings:
    return Readings(model)


def _outputs(trial: Trial, model: Model) -> Mapping[str, list[bytes] | Failure]:
    calls = {name: call for name, call in trial.steps.calls.items() if name != TOKEN_IDS}
    if model is trial.model:
        return {name: trial.original.outputs[name] for name in calls}
    with closing(trial.session(model.path)) as session:
        return {name: session.call(*call) for name, call in calls.items()}


def _outcome(comparison: Comparison, scratch: Path | None) -> Outcome:
    """Rounding may tip a router in both sequences, whereas a defect shows again on other tokens."""
    outcome = outcome_of(comparison, scratch)
    if not (outcome.unexplained and comparison.tolerance.by_best_sequence):
        return outcome
    evaluation = on_spare_probes(comparison.evaluation)
    with closing(comparison.trial.session(comparison.model.path)) as session:
        actual = session.call("evaluate", evaluation)
    if not actual or isinstance(actual, Failure):
        return outcome
    again = outcome_of(replace(comparison, evaluation=evaluation, actual=actual), scratch)
    return outcome if again.unexplained else again


@on_loaded_model
def judge_forward(case: ModelCase, trial: Trial, bench: Bench) -> Judgement:
    if trial.view is None:
        raise Unsupported(trial.steps.skipped["outputs"])
    if definition_of(trial.view.architecture) is None:
        raise Unsupported(NO_PASS)
    tolerance = tolerance_for(trial.model, trial.view, trial.noise, chosen_probes=case.specimen.recipe is not None)
    model = bench.once(_comparable_model, case.specimen, tolerance != EXACT) or trial.model
    readings = bench.once(_readings, model)
    # A command would be started twice more for each tensor and key that is left out.
    scratch = bench.folder if case.specimen.recipe and bench.settings.target.has_runtime else None
    outcomes, not_run = Outcomes(), trial.not_run()
    not_run.pop(TOKEN_IDS, None)
    for name, actual in _outputs(trial, model).items():
        if name in not_run:
            continue
        if actual == [] or (isinstance(actual, Failure) and actual.kind == "unsupported"):
            # A program may decline the comparable file alone.
            not_run[name] = actual.message if isinstance(actual, Failure) else NO_OUTPUTS
            continue
        if isinstance(actual, Failure):
            outcomes.failed[name] = actual
            continue
        try:
            comparison = Comparison(trial, readings, trial.steps.calls[name][1], actual, tolerance)
            outcomes.compared[name] = _outcome(comparison, scratch)
        except NoReference as reason:
            not_run[name] = str(reason)
    if not outcomes.compared and not outcomes.failed:
        raise Unsupported(list(not_run.values())[-1])
    judgement = Judgement(deviations={name: each.deviation for name, each in outcomes.compared.items()} or None)
    return judgement.run(_RULES, outcomes).run([skipped_steps_are_noted], not_run)


FORWARD = Suite(
    name="forward",
    needs=({Capability.LOGITS},),
    cases=_cases,
    judge=judge_forward,
    tests_graphs=True,
    quick=(EVERY_ARCHITECTURE, *SHARED_CODE, *MTP_HEADS),
)
