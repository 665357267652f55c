"""Suite `split`: shards are the same model to the target, and its own split and merge lose nothing."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gguf_conformance.reports import Finding, Severity

from ..compare import Comparison, compare
from ..container import Model
from ..container.values import same
from ..reference.shards import group_tensors, write_shards
from ..rules.rule import Problem, apply, rule
from ..targets.worker import Failure
from .observe import Observation
from .resave import RoundTrip
from .trial import Trial, failure_problem, failure_problems, skipped_steps_are_noted
from .written import read_written

SHARDS = "shards"
METADATA_FIRST = "metadata-first"
OWN_TOOL = "own-tool"

_SHARD_COUNT = 3


def tensors_per_shard(model: Model) -> int:
    return max(-(-len(model.tensors) // _SHARD_COUNT), 1)


@rule("split.load", Severity.ERROR)
def shards_load(trip: RoundTrip) -> Iterator[Problem]:
    """The target loads a model from shards, and can do with it all that it could with the whole file."""
    return failure_problems(trip.reloaded, "load", "the shards", "the sharded model")


@rule("split.outputs", Severity.ERROR)
def shards_are_the_same_model(trip: RoundTrip) -> Iterator[Problem]:
    """Hparams, token ids, logits and MTP logits are exactly the same from shards as from the whole file."""
    for name, value in trip.reloaded.hparams.items():
        if not same(before := trip.original.hparams.get(name), value):
            yield Problem(name, before, value, "the shards give other hparams")
    for name, output in trip.reloaded.outputs.items():
        if not isinstance(output, Failure) and output != trip.original.outputs[name]:
            yield Problem(name, "identical", "different", "the shards give other outputs")


@rule("split.tool", Severity.ERROR)
def target_splits_and_merges(failure: Failure) -> Iterator[Problem]:
    """The target's own tool splits a model and merges shards, without failing, crashing or hanging."""
    yield failure_problem("tool", failure, "splitting or merging")


def _our_shards(trial: Trial, folder: Path) -> Path:
    model, name = trial.model, trial.mode.name
    groups = group_tensors(model, max_tensors=tensors_per_shard(model), metadata_first=name == METADATA_FIRST)
    return write_shards(model, groups, folder / name)[0]


def judge_shards(trial: Trial, folder: Path, reload: Callable[[Path], Observation]) -> list[Finding]:
    trip = RoundTrip(trial.original, reload(_our_shards(trial, folder)))
    findings, _ = apply((shards_load, shards_are_the_same_model), trip)
    return findings + skipped_steps_are_noted(trial.not_run(or_failed=True))


def judge_tool(
    trial: Trial, prefix: Path, failure: Failure | None, merge: Callable[[Path, Path], Failure | None]
) -> tuple[list[Finding], Comparison | None]:
    """The target has split the model to `prefix`. It then merges our shards, so one fault cannot undo another."""
    first = min(prefix.parent.glob(f"{prefix.name}-*.gguf"), default=prefix)
    shards = read_written(first, failure, target_splits_and_merges)
    if not isinstance(shards, Model):
        return shards, None
    findings = compare(trial.model, shards).findings
    path = prefix.with_name("merged.gguf")
    merged = read_written(path, merge(_our_shards(trial, prefix.parent), path), target_splits_and_merges)
    if not isinstance(merged, Model):
        return findings + merged, None
    comparison = compare(trial.model, merged)
    return findings + [each for each in comparison.findings if each not in findings], comparison
