"""Suite `split`: shards are the same model to the target, and its own split and merge lose nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gguf_conformance.reports import Severity

from ..architectures.variants import MTP, PLAIN, ZERO_MAIN
from ..compare import compare
from ..container import Model
from ..container.values import same
from ..reference.shards import group_tensors, write_shards
from ..rules.judgement import Judgement
from ..rules.rule import Problem, rule
from ..targets.target import Capability, Needs
from ..targets.worker import Failure
from .bench import Bench
from .resave import RoundTrip
from .selection import Selection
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
from .written import read_written

_LOADING: Needs = {Capability.LOAD, Capability.SHARDS}
_TOOL: Needs = {Capability.SPLIT, Capability.MERGE}

_SHARD_COUNT = 3
# Sharding depends little on the variant, and a splitting tool knows nothing of architectures.
_LOADED_VARIANTS = (PLAIN.name, MTP.name, ZERO_MAIN.name)
_TOOL_RECIPES = ("llama/plain", "llama/q4_k", "qwen35/mtp", "qwen35/zero-main")


@dataclass(frozen=True, kw_only=True)
class SplitCase(ModelCase):
    # Whether the first of our shards holds the keys alone.
    metadata_first: bool = False
    # Whether the target splits and merges, rather than loads.
    own_tool: bool = False


def _tensors_per_shard(model: Model) -> int:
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


def _cases(selection: Selection) -> Iterator[SplitCase]:
    for specimen in selection.specimens:
        recipe, case = specimen.recipe, partial(SplitCase, specimen=specimen, options=specimen.whole)
        if recipe is None or recipe.variant.name in _LOADED_VARIANTS:
            yield case(id=specimen.case_id("split", "shards"))
            yield case(id=specimen.case_id("split", "metadata-first"), metadata_first=True)
        if recipe is None or recipe.id in _TOOL_RECIPES:
            yield case(id=specimen.case_id("split", "own-tool"), own_tool=True, needs=_TOOL)


@on_loaded_model
def judge_split(case: SplitCase, trial: Trial, bench: Bench) -> Judgement:
    bench.require_room(3 * trial.model.size)
    if case.own_tool:
        return _judge_tool(case, trial, bench.folder)
    trip = RoundTrip(trial.original, trial.reload(_our_shards(case, trial.model, bench.folder)))
    judgement = Judgement().run((shards_load, shards_are_the_same_model), trip)
    return judgement.add(judge_original(trial))


def _our_shards(case: SplitCase, model: Model, folder: Path) -> Path:
    groups = group_tensors(model, max_tensors=_tensors_per_shard(model), metadata_first=case.metadata_first)
    return write_shards(model, groups, folder / case.id.mode)[0]


def _judge_tool(case: SplitCase, trial: Trial, folder: Path) -> Judgement:
    """The target splits the model, and then merges our shards, so that one fault cannot undo another."""
    model, prefix, path = trial.model, folder / f"saved-{case.id.mode}", folder / "merged.gguf"
    failure = trial.rewrite("split", str(model.path), str(prefix), _tensors_per_shard(model))
    require_support(failure)
    shards = read_written(min(folder.glob(f"{prefix.name}-*.gguf"), default=prefix), failure, target_splits_and_merges)
    if not isinstance(shards, Model):
        return shards
    failure = trial.rewrite("merge", str(_our_shards(case, model, folder)), str(path))
    merged = read_written(path, failure, target_splits_and_merges)
    # The counts are those of the merged file alone.
    judgement = replace(compare(model, shards), tensors=None, hashes=None)
    return judgement.add(compare(model, merged) if isinstance(merged, Model) else merged)


SPLIT = Suite(
    name="split",
    needs=(_LOADING, _TOOL),
    cases=_cases,
    judge=judge_split,
    quick=("llama/plain", "qwen35/mtp", "qwen35/zero-main"),
)
