"""Suite `adapter`: a model with a LoRA adapter computes what it does with the adapter merged into its weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from gguf_conformance.generators.adapters import lora_for
from gguf_conformance.reports import Severity

from ..architectures import Slot
from ..architectures.variants import PLAIN
from ..globs import matches
from ..rules.judgement import Judgement
from ..rules.rule import Problem, Rule, rule
from ..targets.target import Capability
from ..targets.worker import Failure
from .adapter_models import Adaptation, adaptations_of
from .adapter_runs import Gap, InForce, Rig
from .adapter_survey import Survey, survey
from .bench import Bench
from .observe import MTP_LOGITS
from .selection import Selection
from .suite import Suite, Unsupported
from .trial import (
    ModelCase,
    Trial,
    failure_problem,
    model_runs,
    on_loaded_model,
    require_support,
    skipped_steps_are_noted,
)

# A delta's size beside its weight's.
_STRENGTH = 1.0
_STACKED_FILES, _STACKED_COPIES = 3, 10
# llama.cpp scales a delta in three places: for an embedding, for a matrix and for experts. These have all three, under
# a cache, a recurrent state and an encoder.
_WITH_EVERY_CHECK = ("llama/plain", "llama/moe", "qwen3moe/plain", "mamba2/plain", "nomic-bert-moe/plain")


@dataclass(frozen=True)
class Sound:
    """A model, and the matrices on which an adapter at scale 1 and without alpha is right."""

    rig: Rig
    matrices: Sequence[Slot]

    def check(self, subject: str, *history: InForce) -> Iterator[Problem]:
        return _problems(subject, self.rig.compare(subject.replace(" ", "-"), *history))


@dataclass(frozen=True, kw_only=True)
class AdapterCase(ModelCase):
    # None for the user's own model.
    adaptation: Adaptation | None = None
    # A key of `_CHECKS`. Without one, the matrices themselves are judged.
    check: str | None = None


def _problems(subject: str, outcome: Gap | Failure | None) -> Iterator[Problem]:
    if isinstance(outcome, Failure):
        # Without the tensor's name in it, one message serves every block.
        failure = replace(outcome, message=outcome.message.replace(f" '{subject}'", ""))
        yield replace(failure_problem(subject, failure, "running with the adapter"), subject=subject)
    elif outcome and not outcome.agrees:
        yield Problem(
            subject, f"NMSE at most {outcome.tolerance:g}", f"{outcome.from_merged:.0e}", error=outcome.from_merged
        )


@rule("adapter.skipped", Severity.ERROR, says="the target loads an adapter for these weights, and never applies it")
def no_matrix_is_skipped(found: Survey) -> Iterator[Problem]:
    """An adapter takes effect on every matrix that the model uses.

    In llama.cpp, the usual cause is a graph that calls `ggml_mul_mat` where it should call `build_lora_mm`.
    """
    for name, gap in found.wrong.items():
        if gap.is_unmoved:
            yield from _problems(name, gap)


@rule("adapter.misapplied", Severity.ERROR, says="an adapter for these weights gives other outputs than merging it")
def no_matrix_is_misapplied(found: Survey) -> Iterator[Problem]:
    """An adapter on a matrix, and on all at once, gives the outputs of the model with it merged.

    A weight that the graph uses twice may have its adapter applied only once.
    """
    for name, gap in found.wrong.items():
        if not gap.is_unmoved:
            yield from _problems(name, gap)
    if isinstance(found.together, Gap):
        yield from _problems("all together", found.together)


@rule("adapter.run", Severity.ERROR)
def adapted_model_runs(found: Survey) -> Iterator[Problem]:
    """The target loads an adapter for each matrix and runs with it, without failing, crashing or hanging."""
    for name, failure in found.failed.items():
        yield from _problems(name, failure)
    if isinstance(found.together, Failure):
        yield from _problems("all together", found.together)


@rule("adapter.alpha", Severity.ERROR, says="the target does not multiply each delta by alpha over its rank")
def alpha_is_applied(sound: Sound) -> Iterator[Problem]:
    """Each delta is multiplied by `adapter.lora.alpha` over its own rank. An alpha of 0 counts as none."""
    lora = lora_for(sound.matrices, _STRENGTH)
    yield from sound.check("alpha 2.5", [(replace(lora, alpha=2.5), 1.0)])
    yield from sound.check("alpha 0", [(replace(lora, alpha=0.0), 1.0)])
    yield from sound.check("alpha 12 at scale 0.25", [(replace(lora, alpha=12.0), 0.25)])


@rule("adapter.scale", Severity.ERROR, says="the target does not multiply each delta by its adapter's scale")
def scale_is_applied(sound: Sound) -> Iterator[Problem]:
    """Each adapter is multiplied by its own scale, which may be 0 or negative, and may change in a context."""
    first, second = (lora_for(sound.matrices, _STRENGTH, seed) for seed in range(2))
    yield from sound.check("scale 0", [(first, 0.0)])
    yield from sound.check("scale 0 after 1", [(first, 1.0)], [(first, 0.0)])
    yield from sound.check("scale 0.5 after 1", [(first, 1.0)], [(first, 0.5)])
    yield from sound.check("scales 0.75 and -0.5", [(first, 0.75), (second, -0.5)])


@rule("adapter.removal", Severity.ERROR, says="an adapter that was taken off a context still has an effect")
def removal_leaves_no_trace(sound: Sound) -> Iterator[Problem]:
    """A context that has run with an adapter computes, once that is removed or replaced, as if it never had."""
    first, second = ((lora_for(sound.matrices, _STRENGTH, seed), 1.0) for seed in range(2))
    yield from sound.check("removed", [first], [])
    yield from sound.check("one of two removed", [first, second], [second])
    yield from sound.check("replaced", [first], [second])


@rule("adapter.stacked", Severity.ERROR, says="the adapters together give other outputs than merging them all")
def many_adapters_add_up(sound: Sound) -> Iterator[Problem]:
    """Thirty adapters at once, each on every matrix, fit in the graph and add up."""
    count = _STACKED_FILES * _STACKED_COPIES
    loras = [lora_for(sound.matrices, _STRENGTH / count, seed) for seed in range(_STACKED_FILES)]
    return sound.check(f"{count} adapters", [(lora, 1.0) for lora in loras] * _STACKED_COPIES)


_CHECKS: dict[str, Rule[Sound]] = {
    "stacked": many_adapters_add_up,
    "alpha": alpha_is_applied,
    "scale": scale_is_applied,
    "removal": removal_leaves_no_trace,
}


def _cases(selection: Selection) -> Iterator[AdapterCase]:
    # Planning an architecture's models takes time, which a run of other cases should not spend.
    adaptations: Callable[[str], list[tuple[str, Adaptation]]] = cache(lambda name: list(adaptations_of(name)))
    for specimen in selection.specimens:
        case = AdapterCase(id=specimen.case_id("adapter"), specimen=specimen, options=specimen.whole)
        if specimen.recipe is None:
            yield case
        elif any(matches(str(specimen.case_id("adapter", mode)), selection.cases) for mode in ("", "draft", *_CHECKS)):
            for variant, adaptation in adaptations(specimen.architecture):
                if variant == specimen.variant:
                    yield from _modes(replace(case, adaptation=adaptation), adaptation.output == MTP_LOGITS)


def _modes(case: AdapterCase, drafts: bool) -> Iterator[AdapterCase]:
    specimen = case.specimen
    yield replace(case, id=specimen.case_id("adapter", "draft" if drafts else ""))
    has_every_check = f"{specimen.architecture}/{specimen.variant}" in _WITH_EVERY_CHECK
    for check in () if drafts else _CHECKS:
        if has_every_check or (check == "stacked" and specimen.variant == PLAIN.name):
            yield replace(case, id=specimen.case_id("adapter", check), check=check)


def judge_adapter(case: AdapterCase, bench: Bench) -> Judgement:
    if case.adaptation is None:
        raise Unsupported("merging an adapter exactly takes F32 weights, and a copy of the model for each matrix")
    return _judge_tiny_model(case, bench)


@on_loaded_model
def _judge_tiny_model(case: AdapterCase, trial: Trial, bench: Bench) -> Judgement:
    assert case.adaptation
    output, matrices = case.adaptation.output, case.adaptation.matrices
    require_support(trial.original.outputs[output])
    if output in trial.original.failures:
        return Judgement().run([model_runs], trial)
    rig = Rig(trial.model.path, output, bench.folder, trial)
    found = bench.once(_survey, rig, matrices)
    unfelt = f"its delta moves the {output} by an NMSE under {rig.least_felt:g}"
    if case.check:
        if not found.sound:
            raise Unsupported("the target applies an adapter rightly to none of the model's matrices")
        return Judgement().run(
            [_CHECKS[case.check]], Sound(rig, [each for each in matrices if each.name in found.sound])
        )
    if len(found.unfelt) == len(matrices):
        raise Unsupported(
            f"the {output} do not depend on the matrices that this model brings, such as {found.unfelt[0]}"
        )
    judgement = Judgement().run((no_matrix_is_skipped, no_matrix_is_misapplied, adapted_model_runs), found)
    return judgement.run([skipped_steps_are_noted], dict.fromkeys(found.unfelt, unfelt))


def _survey(bench: Bench, rig: Rig, matrices: tuple[Slot, ...]) -> Survey:
    return survey(rig, lora_for(matrices, _STRENGTH))


ADAPTER = Suite(
    name="adapter",
    needs=({Capability.LOAD, Capability.RUNTIME},),
    cases=_cases,
    judge=judge_adapter,
    tests_graphs=True,
    cost=4,
    quick=("llama/plain", "llama/moe/", "deepseek2/plain/", "qwen35/mtp/draft"),
)
