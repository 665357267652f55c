"""Suite `quantize`: the target's quantizer gives the reference's file, and the result loads and runs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gguf_conformance.generators.recipes import WIDE_F16
from gguf_conformance.reports import Severity

from ..architectures.slot import significant
from ..architectures.variants import MTP, Q8_0, ZERO_MAIN
from ..compare.models import counted
from ..compare.tensors import TensorPair, pair_tensors
from ..container import Model, Tensor, TensorInfo, open_model
from ..container.values import same
from ..reference.quantize.calibration import activations_for
from ..reference.quantize.dequantize import dequantize
from ..reference.quantize.encoders.arithmetic import Floats
from ..reference.quantize.mixes import MIXES
from ..reference.quantize.model import little_endian_tensors, save_quantized
from ..reference.quantize.transcode import pieces_with_columns
from ..rules.judgement import Judgement
from ..rules.rule import Problem, rule
from ..targets.target import Capability
from ..targets.worker import Failure
from .bench import Bench
from .load import outputs_are_sane
from .observe import Observation
from .quantize_options import REQUESTS, Request
from .selection import Selection
from .specimens import Specimen
from .suite import Suite
from .trial import (
    ModelCase,
    Trial,
    failure_problem,
    failure_problems,
    judge_original,
    on_loaded_model,
    require_support,
)
from .written import read_written, saved_name

# Fused multiply-add tips close calls in the scale search either way, so the change in a tensor's RMSE shrinks with its
# size: it is within 0.5% on large tensors and about 2% on 4,096 weights, where these allow 2.8%.
_RMSE_FLOOR = 0.005
_RMSE_NOISE = 1.5
# One ruined block would hide in a large tensor's RMSE, so no block's may grow by more than this factor.
_BLOCK_RMSE_FACTOR = 2.0

_USUAL_MIX = "Q4_K_M"


@dataclass(frozen=True, kw_only=True)
class MixCase(ModelCase):
    request: Request


@dataclass(frozen=True)
class Quantized:
    original: Model
    expected: Model
    actual: Model
    # For the tensors that were quantized under an importance matrix, which then weighs their errors.
    activations: Mapping[str, Floats]

    @cached_property
    def pairs(self) -> list[TensorPair]:
        return pair_tensors(self.expected, self.actual)

    @cached_property
    def differing(self) -> list[tuple[TensorPair, bool]]:
        """The tensors that differ in their bytes alone, and whether each is as close to the original as ours."""
        return [(pair, self._is_equivalent(pair)) for pair in self.pairs if pair.same_form and not pair.identical]

    def error_of(self, pair: TensorPair) -> float:
        """The mean squared error of the target's tensor."""
        original = self.original.tensors[pair.name]
        assert pair.after
        return float(sum(errors.sum() for errors in self._block_errors(pair.after))) / original.element_count

    def _is_equivalent(self, pair: TensorPair) -> bool:
        original, ours, theirs = self.original.tensors[pair.name], pair.before, pair.after
        assert ours and ours.type and theirs
        # A copy, or a conversion between floats, has one right answer.
        if not ours.type.is_quantized or ours.type == original.type:
            return False
        our_total = their_total = 0.0
        for our_errors, their_errors in zip(self._block_errors(ours), self._block_errors(theirs), strict=True):
            if not np.all(their_errors <= _BLOCK_RMSE_FACTOR**2 * np.maximum(our_errors, our_errors.mean())):
                return False
            our_total, their_total = our_total + our_errors.sum(), their_total + their_errors.sum()
        tolerance = _RMSE_FLOOR + _RMSE_NOISE / math.sqrt(original.element_count)
        return abs(math.sqrt(their_total) - math.sqrt(our_total)) <= tolerance * math.sqrt(our_total)

    def _block_errors(self, quantized: TensorInfo) -> Iterator[NDArray[np.float64]]:
        """Each block's squared error, a piece at a time."""
        before, after = Tensor.copy_of(self.original.tensors[quantized.name]), Tensor.copy_of(quantized)
        both = (pieces_with_columns(each, self.activations.get(each.name)) for each in (before, after))
        for (left, columns), (right, _) in zip(*both, strict=True):
            misses = dequantize(right, after.type.name).astype(np.float64) - dequantize(left, before.type.name)
            errors = np.square(misses) * (columns.for_each_weight().ravel() if columns else 1)
            yield errors.reshape(-1, after.type.block_size).sum(axis=1)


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
    for pair, is_equivalent in files.differing:
        if not is_equivalent:
            yield replace(pair.problem(message), error=files.error_of(pair))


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


def _mixes(specimen: Specimen) -> tuple[str, ...]:
    """Quantizing costs far more than loading, so it takes only a few of each architecture's models."""
    if (recipe := specimen.recipe) is None or recipe.id == "llama/plain":
        return (_USUAL_MIX,)
    if recipe.id == f"llama/{WIDE_F16.name}":
        # The grid searches are too slow for a whole model.
        return tuple(mix for mix in MIXES if not mix.startswith("IQ3"))
    variant = recipe.variant
    # Every architecture has this variant, whose rows are whole blocks. Q4_0 is twenty times quicker than a K-quant.
    if variant.name == Q8_0.name:
        return ("Q4_0",)
    is_wide_float = variant.wide and variant.tensor_type == WIDE_F16.tensor_type
    return (_USUAL_MIX,) if is_wide_float or variant.name in (MTP.name, ZERO_MAIN.name) else ()


def _cases(selection: Selection) -> Iterator[MixCase]:
    for specimen in selection.specimens:
        with_options = REQUESTS.get(specimen.recipe.id, ()) if specimen.recipe else ()
        for request in (*map(Request, _mixes(specimen)), *with_options):
            case_id = specimen.case_id("quantize", request.mode)
            yield MixCase(id=case_id, specimen=specimen, options=specimen.whole, request=request)


@on_loaded_model
def judge_quantize(case: MixCase, trial: Trial, bench: Bench) -> Judgement:
    model, request = trial.model, case.request
    bench.require_room(2 * model.size)
    written, expected = bench.folder / saved_name(case.id.mode), bench.folder / f"reference-{case.id.mode}.gguf"
    options, matrix = request.prepare(model, bench.folder / f"imatrix-{case.id.mode}.gguf")
    arguments = (str(model.path), str(written), request.mix, trial.options.threads)
    failure = (
        trial.rewrite("quantize_with", *arguments, options) if request.label else trial.rewrite("quantize", *arguments)
    )
    require_support(failure)
    actual = read_written(written, failure, target_quantizes_the_model)
    if not isinstance(actual, Model):
        return actual
    tensors = little_endian_tensors(model)
    choices = save_quantized(
        expected, model.metadata, tensors, request.mix, overrides=request.overrides, imatrix=matrix, requantize=True
    )
    files = Quantized(model, open_model(expected), actual, activations_for(choices, request.mix, matrix))
    reloaded = trial.reload(written)
    judgement = counted(files.pairs).run(_FILE_RULES, files).run([quantized_model_runs], reloaded)
    if not outputs_are_sane(trial):
        judgement.run([outputs_are_sane], replace(trial, model=actual, original=reloaded))
    return judgement.add(judge_original(trial))


_FILE_RULES = (
    tensors_have_the_types_of_the_mix,
    tensors_have_the_references_bytes,
    equivalent_tensors_are_noted,
    keys_are_kept,
)

QUANTIZE = Suite(
    name="quantize",
    needs=({Capability.QUANTIZE},),
    cases=_cases,
    judge=judge_quantize,
    quick=("llama/plain", "llama/q8_0", "llama/f16-wide/q4_k_m", "qwen3moe/q8_0", "qwen35/mtp", "qwen35/zero-main"),
)
