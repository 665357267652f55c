"""Suite `load`: the target loads the model, reports what we wrote, and runs it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gguf_conformance.reports import Severity

from ..architectures import ModelView, keys
from ..architectures.registry import is_declared
from ..rules.judgement import Judgement
from ..rules.rule import Problem, rule
from ..targets.target import Capability, Needs
from ..targets.worker import Failure
from .bench import Bench
from .observe import TOKEN_IDS
from .quick import EVERY_ARCHITECTURE, SHARED_CODE
from .recording import record
from .selection import Selection
from .suite import Suite, Unsupported
from .trial import ModelCase, Trial, every_loading, judge_original, on_loaded_model

_LOADING: Needs = {Capability.LOAD}
_LOGITS: Needs = {Capability.LOGITS}

_TOKEN_GETTERS = {"bos": "bos", "eos": "eos", "sep": "seperator", "pad": "padding", "mask": "mask"}


def _expected_getters(view: ModelView) -> dict[str, Any]:
    expected: dict[str, Any] = {
        "n_ctx_train": view[keys.CONTEXT_LENGTH],
        "n_embd": view.embd,
        "n_embd_out": view.embd_out,
        "n_layer": view.main_block_count,
        "n_layer_nextn": view.block_count - view.main_block_count,
        "n_head": view.heads,
        "n_head_kv": view.kv_heads,
        "n_swa": view.get(keys.SLIDING_WINDOW, 0),
        "n_cls_out": keys.class_count(view),
        "rope_freq_scale_train": view[keys.ROPE_SCALING_FACTOR],
        "n_tokens": view.vocab,
    }
    if view.reads(keys.TOKENS):
        expected |= {getter: view[keys.SPECIAL_IDS[role]] for getter, role in _TOKEN_GETTERS.items()}
        expected |= {"add_bos": view[keys.ADD_BOS], "add_eos": view[keys.ADD_EOS], "add_sep": view[keys.ADD_SEP]}
    return expected | {name: value(view) for name, value in view.architecture.getters.items()}


@rule("load.getter", Severity.ERROR)
def getters_agree_with_the_file(trial: Trial) -> Iterator[Problem]:
    """The target's getters and parameter count agree with the file."""
    expected = {"n_params": trial.model.parameter_count}
    if trial.view and is_declared(trial.view):
        expected |= _expected_getters(trial.view)
        # Builds from before the two counts were told apart count every block.
        hparams = trial.original.hparams
        if "n_layer_nextn" not in hparams and hparams.get("n_layer") == trial.view.block_count:
            del expected["n_layer"]
    for name, value in expected.items():
        if (actual := trial.original.hparams.get(name, value)) != value:
            yield Problem(name, value, actual, "the target reports other values than the file holds")


@rule("load.outputs", Severity.ERROR)
def outputs_are_sane(trial: Trial) -> Iterator[Problem]:
    """Logits or embeddings are finite, and depend on the input."""
    for name, output in trial.original.outputs.items():
        if name == TOKEN_IDS or isinstance(output, Failure):
            continue
        numbers = np.frombuffer(b"".join(output), np.float32)
        if bad := int(np.count_nonzero(~np.isfinite(numbers))):
            yield Problem(
                name,
                "finite",
                f"{bad} of {numbers.size} are not",
                "the outputs hold NaN or infinity",
                error=bad / numbers.size,
            )
        elif len(set(output)) < len(output):
            yield Problem(name, "different", "identical", "different inputs give the same outputs")


def _cases(selection: Selection) -> Iterator[ModelCase]:
    """A program that gives logits has loaded the model, so it needs no command for that."""
    needs = _LOADING if selection.target.lacking(_LOGITS) else _LOGITS
    return (replace(case, needs=needs) for case in every_loading("load", selection))


def _require_an_answer(trial: Trial) -> None:
    """Without a `load` command, a model that no other command took has not been tested at all."""
    declined = {name: each.message for name, each in trial.original.failures.items() if each.kind == "unsupported"}
    if declined.keys() == trial.original.outputs.keys():
        reasons = (reason for name, reason in (declined | trial.steps.skipped).items() if name != TOKEN_IDS)
        raise Unsupported(next(reasons))


@on_loaded_model
def judge_load(case: ModelCase, trial: Trial, bench: Bench) -> Judgement:
    if bench.settings.target.lacking(_LOADING):
        _require_an_answer(trial)
    judgement = Judgement().run((getters_agree_with_the_file, outputs_are_sane), trial)
    judgement.outputs = record(trial) if bench.settings.records_outputs else None
    return judgement.add(judge_original(trial))


LOAD = Suite(
    name="load",
    needs=(_LOADING, _LOGITS),
    cases=_cases,
    judge=judge_load,
    tests_graphs=True,
    suits_large_models=True,
    quick=(EVERY_ARCHITECTURE, *SHARED_CODE),
)
