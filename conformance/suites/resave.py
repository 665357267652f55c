"""Suite `resave`: a model is the same after the target saves and reloads it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gguf_conformance.reports import Severity

from ..architectures.inventory import slots
from ..architectures.registry import architecture_name, is_declared
from ..compare import compare
from ..compare.known_keys import is_known
from ..compare.outputs import nmse, numbers_of
from ..container import Model, Value
from ..container.values import same
from ..rules.judgement import Judgement
from ..rules.rule import Problem, rule
from ..targets.target import Capability
from ..targets.worker import Failure
from .bench import Bench
from .observe import TOKEN_IDS, Observation
from .probes import probe_texts
from .quick import EVERY_ARCHITECTURE, MTP_HEADS, RARE_KEYS, SHARED_CODE
from .suite import Suite
from .trial import (
    ModelCase,
    Trial,
    every_loading,
    failure_problem,
    failure_problems,
    judge_original,
    on_loaded_model,
    require_support,
)
from .written import read_written, saved_name

# The file comparison covers these exactly, and with MTP loading off the count rightly drops.
_NOT_COMPARED = ("n_params",)
# A saver has to choose the length and the form of each per-layer array.
_PER_LAYER_ARRAYS = (
    *("llama/uniform-arrays", "openelm/per-layer"),
    *(f"{name}/zero-main/mtp-on" for name in ("gemma4-assistant", "deepseek2", "glm4moe", "nemotron_h_moe")),
)


@dataclass(frozen=True)
class RoundTrip:
    original: Observation
    reloaded: Observation


@rule("resave.save", Severity.ERROR)
def target_saves_the_model(failure: Failure) -> Iterator[Problem]:
    """The target saves the model, without crashing or hanging."""
    yield failure_problem("save", failure, "saving the model")


@rule("resave.unknown-key", Severity.WARNING)
def saver_adds_only_known_keys(unknown: Mapping[str, Value]) -> Iterator[Problem]:
    """Each key that the saver adds is one that some architecture's declaration has.

    No tiny model holds any other, so its loss would go unseen. Declare it in a plugin to have it tested.
    """
    message = "the saver writes keys that the suite does not know, and so does not test"
    return (Problem(name, None, value.plain(), message) for name, value in unknown.items())


@rule("resave.reload", Severity.ERROR)
def saved_file_loads(trip: RoundTrip) -> Iterator[Problem]:
    """The target loads the file that it saved, and can do with it all that it could with the original."""
    return failure_problems(trip.reloaded, "reload", "its own file", "the reloaded model")


@rule("resave.runtime-hparam", Severity.ERROR)
def runtime_hparams_are_unchanged(trip: RoundTrip) -> Iterator[Problem]:
    """The runtime reports the same hparams after the reload, through its getters and in its log.

    This backs up the file comparison, which depends on our declarations.
    """
    before, after = trip.original.hparams, trip.reloaded.hparams
    for name in {**before, **after} if after else ():
        if name not in _NOT_COMPARED and not same(before.get(name), after.get(name)):
            yield Problem(name, before.get(name), after.get(name), "the reloaded model has other hparams")


@rule("resave.outputs", Severity.ERROR)
def outputs_are_unchanged(trip: RoundTrip) -> Iterator[Problem]:
    """Token ids, logits and MTP logits are exactly the same after the reload."""
    for name, after in trip.reloaded.outputs.items():
        before = trip.original.outputs[name]
        if isinstance(after, Failure) or before == after:
            continue
        if name == TOKEN_IDS:
            text, left, right = next(row for row in zip(probe_texts(), before, after, strict=True) if row[1] != row[2])
            shown = (
                (left[0], right[0])
                if left[0] != right[0]
                else (left[1].decode(errors="replace"), right[1].decode(errors="replace"))
            )
            yield Problem(name, *shown, f"the reloaded model tokenizes differently, as for {text!r}")
        else:
            error = nmse(*(numbers_of(b"".join(rows)) for rows in (before, after)))
            message = "the reloaded model gives other outputs"
            yield Problem(name, "identical", _distance(before, after), message, error=error)


def _distance(before: list[bytes], after: list[bytes]) -> str:
    left, right = (np.frombuffer(b"".join(rows), np.float32) for rows in (before, after))
    if left.size != right.size:
        return f"{right.size} numbers, not {left.size}"
    with np.errstate(all="ignore"):
        return f"off by up to {np.abs(left - right).max():.3g}"


_AFTER_RELOAD = (runtime_hparams_are_unchanged, outputs_are_unchanged)


@on_loaded_model
def judge_resave(case: ModelCase, trial: Trial, bench: Bench) -> Judgement:
    bench.require_room(trial.model.size)
    saved = bench.folder / saved_name(case.id.mode)
    failure = _save(trial, saved)
    require_support(failure)
    copy = read_written(saved, failure, target_saves_the_model)
    if not isinstance(copy, Model):
        copy.compared = {}
        return copy.block(_AFTER_RELOAD, "the target saves no file that can be read")
    unknown = _unknown_keys(trial.model, copy)
    judgement = compare(trial.model, copy, _skipped_tensors(trial), left_out=unknown)
    judgement.run([saver_adds_only_known_keys], unknown)
    trip = RoundTrip(trial.original, trial.reload(saved))
    judgement.run((saved_file_loads, *_AFTER_RELOAD), trip)
    if isinstance(trip.reloaded.loaded, Failure):
        judgement.block(_AFTER_RELOAD, "the target cannot load the file that it saved")
    judgement.compared = _compared(judgement, trip)
    return judgement.add(judge_original(trial))


def _unknown_keys(original: Model, copy: Model) -> dict[str, Value]:
    added = (name for name in copy.metadata if name not in original.metadata)
    architecture = architecture_name(copy) or ""
    return {name: copy.metadata[name] for name in added if not is_known(name, architecture)}


def _compared(judgement: Judgement, trip: RoundTrip) -> dict[str, bool]:
    """Each part that was there on both sides, and whether it is the same."""
    broken = {finding.rule for finding in judgement.findings if finding.severity is not Severity.INFO}
    of_tensors = {name for name in broken if name.startswith(("diff.tensor-", "diff.mtp-"))}
    parts = {"keys": all(name.startswith("resave.") for name in broken - of_tensors), "tensors": not of_tensors}
    if trip.reloaded.hparams:
        parts["hparams"] = runtime_hparams_are_unchanged.id not in broken
    given = {name: each for name, each in trip.reloaded.outputs.items() if each and not isinstance(each, Failure)}
    return parts | {name: output == trip.original.outputs[name] for name, output in given.items()}


def _save(trial: Trial, path: Path) -> Failure | None:
    """From a fresh load, since making a context may alter the model's hparams."""
    session = trial.session(trial.model.path)
    failure: Failure | None = session.call("save", str(path))
    unloading = session.close()
    # If the model can be freed only while it has not been saved, the saver damaged it.
    return failure or (None if trial.original.unloading else unloading)


def _skipped_tensors(trial: Trial) -> list[str]:
    """The tensors that the target was told not to load."""
    view = trial.view
    if trial.options.mtp or view is None:
        return []
    if not is_declared(view):
        prefixes = tuple(block.prefix for block in view.all_blocks[view.main_block_count :])
        return [name for name in trial.model.tensors if name.startswith(prefixes)]
    mtp = view.architecture.mtp
    return [slot.name for slot in slots(view) if slot.mtp] if mtp and mtp.skippable else []


RESAVE = Suite(
    name="resave",
    needs=({Capability.RESAVE},),
    cases=partial(every_loading, "resave"),
    judge=judge_resave,
    suits_large_models=True,
    quick=(EVERY_ARCHITECTURE, *SHARED_CODE, *MTP_HEADS, *RARE_KEYS, *_PER_LAYER_ARRAYS),
)
