"""Suite `quantize`: the target's quantizer gives the reference's file, and the result loads and runs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gguf_conformance.reports import Finding, Severity

from ..architectures.slot import significant
from ..compare import Comparison
from ..compare.models import summarize
from ..compare.tensors import TensorPair, pair_tensors
from ..container import Model, Tensor, TensorInfo, open_model
from ..container.values import same
from ..reference.quantize.dequantize import dequantize
from ..reference.quantize.model import little_endian_tensors, save_quantized
from ..reference.quantize.transcode import pieces
from ..rules.rule import Problem, apply, rule
from ..targets.worker import Failure
from .load import outputs_are_sane
from .observe import Observation
from .trial import Trial, failure_problem, failure_problems, skipped_steps_are_noted
from .written import read_written

# Fused multiply-add tips close calls in the scale search either way, so the change in a tensor's RMSE shrinks with its
# size: it is within 0.5% on large tensors and about 2% on 4,096 weights, where these allow 2.8%.
_RMSE_FLOOR = 0.005
_RMSE_NOISE = 1.5
# One ruined block would hide in a large tensor's RMSE, so no block's may grow by more than this factor.
_BLOCK_RMSE_FACTOR = 2.0


@dataclass(frozen=True)
class Quantized:
    source: Model
    expected: Model
    actual: Model

    @cached_property
    def pairs(self) -> list[TensorPair]:
        return pair_tensors(self.expected, self.actual)

    @cached_property
    def differing(self) -> list[tuple[TensorPair, bool]]:
        """The tensors that differ in their bytes alone, and whether each is as close to the source as ours."""
        return [(pair, self._is_equivalent(pair)) for pair in self.pairs if pair.same_form and not pair.identical]

    def _is_equivalent(self, pair: TensorPair) -> bool:
        source, ours, theirs = self.source.tensors[pair.name], pair.before, pair.after
        assert ours and ours.type and theirs
        # A copy, or a conversion between floats, has one right answer.
        if not ours.type.is_quantized or ours.type == source.type:
            return False
        our_total = their_total = 0.0
        for our_errors, their_errors in zip(_block_errors(source, ours), _block_errors(source, theirs), strict=True):
            if not np.all(their_errors <= _BLOCK_RMSE_FACTOR**2 * np.maximum(our_errors, our_errors.mean())):
                return False
            our_total, their_total = our_total + our_errors.sum(), their_total + their_errors.sum()
        tolerance = _RMSE_FLOOR + _RMSE_NOISE / math.sqrt(source.element_count)
        return abs(math.sqrt(their_total) - math.sqrt(our_total)) <= tolerance * math.sqrt(our_total)


def _block_errors(source: TensorInfo, quantized: TensorInfo) -> Iterator[NDArray[np.float64]]:
    """Each block's squared error, a piece at a time."""
    before, after = Tensor.copy_of(source), Tensor.copy_of(quantized)
    for left, right in zip(pieces(before), pieces(after), strict=True):
        misses = dequantize(right, after.type.name).astype(np.float64) - dequantize(left, before.type.name)
        yield np.square(misses).reshape(-1, after.type.block_size).sum(axis=1)


@rule("quantize.failed", Severity.ERROR)
def target_quantizes_the_model(failure: Failure) -> Iterator[Problem]:
    """The target quantizes a model that it can load, without failing, crashing or hanging."""
    yield failure_problem("quantize", failure, "quantizing the model")


@rule("quantize.tensor-type", Severity.ERROR)
def tensors_have_the_types_of_the_mix(files: Quantized) -> Iterator[Problem]:
    """Each tensor is kept, with its shape and with the type that the mix gives it."""
    for pair in files.pairs:
        if pair.before is None or pair.after is None:
            yield pair.problem("tensors lost" if pair.before else "tensors added")
        elif significant(pair.before.shape) != significant(pair.after.shape):
            yield pair.problem("tensor shape changed")
        elif not pair.same_form:
            yield pair.problem("the target chose another type than the reference")


@rule("quantize.tensor-data", Severity.ERROR)
def tensors_have_the_references_bytes(files: Quantized) -> Iterator[Problem]:
    """Each tensor has the reference's bytes, or is a quantization of the same quality."""
    message = "the bytes differ from the reference's by more than rounding explains"
    return (pair.problem(message) for pair, is_equivalent in files.differing if not is_equivalent)


@rule("quantize.equivalent", Severity.INFO)
def equivalent_tensors_are_noted(files: Quantized) -> Iterator[Problem]:
    """Some tensors have other bytes than the reference's and the same error, as builds with fused multiply-add give."""
    message = "equivalent: other bytes with the same error, as from fused multiply-add"
    return (pair.problem(message) for pair, is_equivalent in files.differing if is_equivalent)


@rule("quantize.metadata", Severity.ERROR)
def keys_are_kept(files: Quantized) -> Iterator[Problem]:
    """Every key is kept as it was, and `general.file_type` and `general.quantization_version` are set."""
    for name, value in files.expected.metadata.items():
        kept = files.actual.metadata.get(name)
        if kept is None:
            yield Problem(name, value.plain(), None, "keys lost")
        elif kept.type_label != value.type_label:
            yield Problem(name, value.type_label, kept.type_label, "keys changed type")
        elif not same(kept.plain(), value.plain()):
            yield Problem(name, value.plain(), kept.plain(), "keys changed")


@rule("quantize.reload", Severity.ERROR)
def quantized_model_runs(reloaded: Observation) -> Iterator[Problem]:
    """The target loads the file that it quantized, and can do with it all that it could with the original."""
    return failure_problems(reloaded, "reload", "its own file", "the quantized model")


def judge_quantize(
    trial: Trial, written: Path, failure: Failure | None, reload: Callable[[Path], Observation]
) -> tuple[list[Finding], Comparison | None]:
    """`written` is what the target made of the trial's model under the mix that the mode names."""
    actual = read_written(written, failure, target_quantizes_the_model)
    if not isinstance(actual, Model):
        return actual, None
    model, expected = trial.model, written.with_name(f"reference-{trial.mode.name}.gguf")
    tensors, mix = little_endian_tensors(model), trial.mode.name.upper()
    save_quantized(expected, model.metadata, tensors, mix, requantize=True)
    files = Quantized(model, open_model(expected), actual)
    findings, _ = apply(
        (
            tensors_have_the_types_of_the_mix,
            tensors_have_the_references_bytes,
            equivalent_tensors_are_noted,
            keys_are_kept,
        ),
        files,
    )
    reloaded = reload(written)
    findings += quantized_model_runs(reloaded)
    if not outputs_are_sane(trial):
        findings += outputs_are_sane(Trial(actual, trial.view, trial.mode, trial.steps, reloaded))
    findings += skipped_steps_are_noted(trial.not_run(or_failed=True))
    return findings, summarize(findings, files.pairs)
