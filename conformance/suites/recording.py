"""Record what a target computed from a model, so that a later run can be held against it."""

import hashlib
from contextlib import closing

from gguf_conformance.reports import Outputs

from ..compare.digest import model_digest
from ..compare.outputs import numbers_of
from ..compare.sketches import sketch
from ..targets.driver import Evaluation, Stage
from ..targets.target import Session
from ..targets.worker import Failure
from .feeding.untied import indexer_chooses
from .observe import TOKEN_IDS
from .rounding import WITH_F16_SUMS, noise_in, on_spare_probes
from .trial import Trial

# With this many sums, an estimate of the NMSE is usually within a fifth, and for a block within a third.
_OUTPUT_SUMS = 64
_BLOCK_SUMS = 16

# docs/baselines.md has the noise between processors, of which each is at least ten times.
_F32_TOLERANCE = 2e-6
_HALF_TOLERANCE = 1e-4
_QUANTIZED_TOLERANCE = 2e-2
_REROUTED_TOLERANCE = 0.4


def record(trial: Trial) -> Outputs | None:
    """None if the target gave no numbers."""
    seen = {name: each for name, each in trial.original.outputs.items() if each and not isinstance(each, Failure)}
    tokenized = seen.pop(TOKEN_IDS, None)
    if not seen:
        return None
    evaluations: dict[str, Evaluation] = {name: trial.steps.calls[name][1] for name in seen}
    routes = bool(trial.view and trial.view.experts) and _tolerance(trial) < _REROUTED_TOLERANCE
    with closing(trial.session(trial.model.path)) as session:
        traces = {name: session.call("trace", evaluation) for name, evaluation in evaluations.items()}
        apart = {name: _each_sequence(session, evaluations[name], seen[name]) for name in seen if routes}
    return Outputs(
        model_digest=model_digest(trial.model, trial.model.tensor_hashes),
        token_ids=tuple(" ".join(map(str, each)) for each in next(iter(evaluations.values())).sequences),
        tolerance=_tolerance(trial),
        rerouted_tolerance=_REROUTED_TOLERANCE if routes and _rounds(trial) else None,
        tokenized=tokenized and hashlib.sha256(repr([ids for ids, _ in tokenized]).encode()).hexdigest()[:16],
        sketches={name: sketch(numbers_of(b"".join(rows)), _OUTPUT_SUMS) for name, rows in seen.items()},
        sequences=apart or None,
        # A trace only says where to look, so a build that cannot give one is still compared.
        blocks={name: _sketches(stages) for name, stages in traces.items() if not isinstance(stages, Failure)},
    )


def _each_sequence(session: Session, evaluation: Evaluation, outputs: list[bytes]) -> tuple[str, ...]:
    """With spare ones, so that some sequence is left in which a device tips no router."""
    more = session.call("evaluate", on_spare_probes(evaluation))
    return tuple(
        sketch(numbers_of(each), _BLOCK_SUMS) for each in outputs + ([] if isinstance(more, Failure) else more)
    )


def _sketches(stages: list[Stage]) -> dict[str, str]:
    def label(stage: Stage) -> str:
        return f"block {stage.block}'s {stage.part}" + (f", visit {stage.visit}" if stage.visit > 1 else "")

    # Where a graph does not name its attention, the FFN would be blamed for it.
    named = {stage.block for stage in stages if stage.part == "attention"}
    told_apart = (stage for stage in stages if stage.block in named or stage.part == "output")
    return {label(stage): sketch(numbers_of(stage.data), _BLOCK_SUMS) for stage in told_apart}


def _rounds(trial: Trial) -> bool:
    return trial.noise > _F32_TOLERANCE


def _tolerance(trial: Trial) -> float:
    """Activations are rounded to the weights' precision, and each processor tips other ones."""
    model, view = trial.model, trial.view
    is_half = any(tensor.type_name in ("F16", "BF16") for tensor in model.tensors.values())
    if (is_half or model.is_quantized) and view and view.experts:
        # That much noise can send a token to another expert.
        return _REROUTED_TOLERANCE
    if view and _rounds(trial) and indexer_chooses(view):
        # Each backend breaks an indexer's exact ties in its own way.
        return _REROUTED_TOLERANCE
    if model.is_quantized:
        # The CPU quantizes activations and a device may not, so every block sets the two further apart.
        apart = noise_in(view, _QUANTIZED_TOLERANCE) if view and _rounds(trial) else _QUANTIZED_TOLERANCE
        return max(apart, WITH_F16_SUMS * trial.noise)
    if is_half or (view and view.architecture.run.rounds_to_f16):
        return max(_HALF_TOLERANCE, WITH_F16_SUMS * trial.noise)
    return max(_F32_TOLERANCE, trial.noise)
