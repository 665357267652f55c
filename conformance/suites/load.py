"""Suite `load`: the target loads the model, reports what we wrote, and runs it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gguf_conformance.reports import Finding, Severity

from ..architectures import Shape, keys
from ..architectures.registry import is_declared
from ..rules.rule import Problem, apply, rule
from ..targets.worker import Failure
from .observe import TOKEN_IDS
from .trial import Trial, failure_problem, skipped_steps_are_noted

_TOKEN_GETTERS = {"bos": "bos", "eos": "eos", "sep": "seperator", "pad": "padding", "mask": "mask"}


def _expected_getters(shape: Shape) -> dict[str, Any]:
    expected: dict[str, Any] = {
        "n_ctx_train": shape[keys.CONTEXT_LENGTH],
        "n_embd": shape.embd,
        "n_embd_out": shape.embd_out,
        "n_layer": shape.main_block_count,
        "n_layer_nextn": shape.block_count - shape.main_block_count,
        "n_head": shape.heads,
        "n_head_kv": shape.kv_heads,
        "n_swa": shape.get(keys.SLIDING_WINDOW, 0),
        "n_cls_out": keys.class_count(shape),
        "rope_freq_scale_train": shape[keys.ROPE_SCALING_FACTOR],
        "n_tokens": shape.vocab,
    }
    if shape.reads(keys.TOKENS):
        expected |= {getter: shape[keys.SPECIAL_IDS[role]] for getter, role in _TOKEN_GETTERS.items()}
        expected |= {"add_bos": shape[keys.ADD_BOS], "add_eos": shape[keys.ADD_EOS], "add_sep": shape[keys.ADD_SEP]}
    return expected | {name: value(shape) for name, value in shape.architecture.getters.items()}


@rule("load.getter", Severity.ERROR)
def getters_agree_with_the_file(trial: Trial) -> Iterator[Problem]:
    """The target's getters and parameter count agree with the file."""
    expected = {"n_params": trial.model.parameter_count}
    if trial.shape and is_declared(trial.shape):
        expected |= _expected_getters(trial.shape)
        # Builds from before the two counts were told apart count every block.
        hparams = trial.original.hparams
        if "n_layer_nextn" not in hparams and hparams.get("n_layer") == trial.shape.block_count:
            del expected["n_layer"]
    for name, value in expected.items():
        if (actual := trial.original.hparams.get(name, value)) != value:
            yield Problem(name, value, actual, "the target reports other values than the file holds")


@rule("load.run", Severity.ERROR)
def model_runs(trial: Trial) -> Iterator[Problem]:
    """The target tokenizes, decodes and drafts with the model, without failing, crashing or hanging."""
    for name, failure in trial.original.failures.items():
        if failure.kind != "unsupported":
            yield failure_problem(name, failure, f"computing the {name}")


@rule("load.outputs", Severity.ERROR)
def outputs_are_sane(trial: Trial) -> Iterator[Problem]:
    """Logits or embeddings are finite, and depend on the input."""
    for name, output in trial.original.outputs.items():
        if name == TOKEN_IDS or isinstance(output, Failure):
            continue
        numbers = np.frombuffer(b"".join(output), np.float32)
        if bad := int(np.count_nonzero(~np.isfinite(numbers))):
            yield Problem(name, "finite", f"{bad} of {numbers.size} are not", "the outputs hold NaN or infinity")
        elif len(set(output)) < len(output):
            yield Problem(name, "different", "identical", "different inputs give the same outputs")


def judge_load(trial: Trial) -> list[Finding]:
    findings, _ = apply((getters_agree_with_the_file, model_runs, outputs_are_sane), trial)
    return findings + skipped_steps_are_noted(trial.not_run(or_failed=False))
