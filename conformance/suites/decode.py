"""Suite `decode`: the same tokens give the same outputs, however they are fed."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from gguf_conformance.reports import Severity

from ..container import open_model
from ..rules.judgement import Judgement
from ..rules.rule import Problem, rule
from ..rules.subject import Subject
from ..targets.target import Capability
from ..targets.worker import Failure
from .bench import Bench
from .feeding.check import Check
from .feeding.feeder import Feeder
from .feeding.measure import Errors
from .feeding.memory import RELATIVE
from .feeding.modes import Depth, Modes, modes_for, tiny_modes
from .feeding.untied import indexer_chooses
from .observe import MTP_LOGITS
from .selection import Selection
from .specimens import Specimen
from .suite import Suite, Unsupported
from .trial import ModelCase, Trial, on_loaded_model, require_support, skipped_steps_are_noted


@dataclass(frozen=True)
class Tolerance:
    nmse: float
    # The share of a check's outputs that must be within it.
    share: float = 1.0


# In F32 the worst output of any tiny model is off by 8e-7, through the F16 table that ggml takes GELU from.
_EXACT = Tolerance(2e-5)
# With an F16 cache or flash attention it is off by 4e-4 in a model of 64 blocks, and by 6e-5 in any other.
_ROUNDED = Tolerance(5e-3)
# A device's noise is that of all outputs together, and the worst one is further off.
_WORST_OUTPUT = 10
# Quantized weights quantize activations too. Three outputs in four are then within 7e-4, in SmolLM2 as in tiny models.
_OWN_MODEL = Tolerance(1e-2, share=0.75)
# No probe keeps the routers of a user's model clear of ties.
_OWN_EXPERTS = Tolerance(1e-1, share=0.5)
# A script has up to ten times the tokens that `load` feeds in one call, which counts only for a large model.
_TIME_FOR_OWN_MODELS = 10


@dataclass(frozen=True, kw_only=True)
class DecodeCase(ModelCase):
    checks: Sequence[Check]


@dataclass(frozen=True)
class Outcome:
    check: Check
    result: Errors | Failure
    tolerance: Tolerance

    @property
    def error(self) -> float | None:
        return None if isinstance(self.result, Failure) else self.result.quantile(self.tolerance.share)

    @property
    def differs(self) -> bool:
        return (self.error or 0.0) > self.tolerance.nmse


@rule("decode.outputs", Severity.ERROR)
def outputs_do_not_depend_on_feeding(outcomes: Sequence[Outcome]) -> Iterator[Problem]:
    """The same tokens give the same outputs, however they are fed and whatever is done to the cache in between.

    The subject is the check. It is held against the same build, fed each text alone in one batch with an F32 cache.
    """
    for each in outcomes:
        if isinstance(each.result, Errors) and each.differs:
            wrong = each.result.above(each.tolerance.nmse)
            where = f"first at token {wrong[0].place} of text {wrong[0].text + 1}"
            yield Problem(
                each.check.name,
                f"NMSE up to {each.tolerance.nmse:.0e}",
                f"{each.error:.1e}",
                "the outputs depend on how the tokens are fed",
                f"{each.check.says}: {len(wrong)} of {len(each.result.outputs)} outputs differ, {where}",
                error=each.error,
            )


@rule("decode.run", Severity.ERROR)
def every_feeding_runs(outcomes: Sequence[Outcome]) -> Iterator[Problem]:
    """The target takes each way of feeding a model without failing, crashing or hanging. The subject is the check."""
    for each in outcomes:
        if isinstance(failure := each.result, Failure) and failure.kind != "unsupported":
            yield Problem(
                each.check.name,
                "success",
                failure.kind,
                f"the target {failure.verb}: {failure.message}",
                each.check.says,
                kind=failure.ending,
                backtrace=failure.backtrace,
            )


def _cases(selection: Selection) -> Iterator[DecodeCase]:
    for specimen in selection.specimens:
        for mode, checks in _modes(specimen).items():
            yield DecodeCase(
                id=specimen.case_id("decode", mode), specimen=specimen, options=specimen.whole, checks=checks
            )


def _modes(specimen: Specimen) -> Modes:
    if recipe := specimen.recipe:
        return tiny_modes(recipe.architecture).get(specimen.variant, {})
    assert specimen.path
    subject = Subject(open_model(specimen.path))
    # A file that cannot be fed still gets a case, which says why.
    return ({} if subject.key_faults else modes_for(subject.view, Depth.FULL)) or {"": ()}


def _output_name(case: DecodeCase, trial: Trial) -> str:
    """That under which `load` runs what the case's checks feed."""
    drafts = any(check.setup.draft for check in case.checks)
    name = MTP_LOGITS if drafts else trial.view.architecture.run.gives if trial.view else "outputs"
    if name not in trial.steps.calls or not case.checks:
        raise Unsupported(trial.steps.skipped.get(name, "the suite has no way to feed this model"))
    require_support(trial.original.outputs[name])
    return name


def _for_tiny_model(check: Check, noise: float) -> Tolerance:
    own = _ROUNDED if check.rounds else _EXACT
    return Tolerance(max(own.nmse, _WORST_OUTPUT * noise))


def _outcome(feeder: Feeder, check: Check) -> Outcome:
    view = feeder.trial.view
    if feeder.specimen.recipe:
        return Outcome(check, feeder.outcome(check), _for_tiny_model(check, feeder.trial.noise))
    assert view
    tolerance = _OWN_EXPERTS if view.experts else _OWN_MODEL
    if indexer_chooses(view) and (feeder.rounds(check) or check.setup.unified):
        return Outcome(
            check, Failure("unsupported", "a tie in the model's indexer would look like a defect"), tolerance
        )
    return Outcome(check, feeder.outcome(check), tolerance)


def _goes_by_distances(feeder: Feeder) -> bool:
    """A crash leaves the question open, and shows again in the checks."""
    outcome = _outcome(feeder, RELATIVE)
    # What a later start changes comes on top of a check's own noise, so it has to be well within the tolerance.
    return outcome.error is None or outcome.error <= outcome.tolerance.nmse / 4


def _outcomes(feeder: Feeder, checks: Sequence[Check]) -> list[Outcome]:
    # Checks that round may have a model of their own, which is then loaded once.
    outcomes = [_outcome(feeder, check) for check in sorted(checks, key=lambda check: check.rounds)]
    relative = [each for each in outcomes if each.check.needs_relative_positions and each.error is not None]
    if any(each.differs for each in relative) and not _goes_by_distances(feeder):
        unfit = Failure("unsupported", "the model's outputs depend on the position at which a text starts")
        return [replace(each, result=unfit) if each in relative else each for each in outcomes]
    return outcomes


@on_loaded_model
def judge_decode(case: DecodeCase, trial: Trial, bench: Bench) -> Judgement:
    name = _output_name(case, trial)
    if failure := trial.original.failures.get(name):
        # Every check would fail in the same way.
        whole = Outcome(Check(name, "a whole text in one batch", ()), failure, _EXACT)
        return Judgement().run([every_feeding_runs], [whole])
    if case.specimen.path:
        trial = replace(trial, timeout=trial.timeout * _TIME_FOR_OWN_MODELS)
    with closing(Feeder(bench, trial, case.specimen, trial.steps.calls[name][1])) as feeder:
        outcomes = _outcomes(feeder, case.checks)
    declined = {
        each.check.name: each.result.message
        for each in outcomes
        if isinstance(each.result, Failure) and each.result.kind == "unsupported"
    }
    if len(declined) == len(outcomes):
        raise Unsupported(next(iter(declined.values())))
    judgement = Judgement().run((every_feeding_runs, outputs_do_not_depend_on_feeding), outcomes)
    return judgement.run([skipped_steps_are_noted], declined)


DECODE = Suite(
    name="decode",
    needs=({Capability.LOAD, Capability.RUNTIME},),
    cases=_cases,
    judge=judge_decode,
    tests_graphs=True,
    cost=2,
    # One of each kind of memory: a plain cache, windows, a latent cache, a recurrent state, a hybrid, and none.
    quick=(
        *(f"{name}/plain" for name in ("llama", "gemma2", "deepseek2", "mamba2", "qwen35", "bert")),
        "llama/yarn/shift",
        "qwen35/mtp/draft",
    ),
)
