"""Tiny models with a few hparams changed, where a model would otherwise differ from itself without any defect.

A router or an indexer picks the highest few of some scores. Where two are equal, or as near as F16 rounds, either pick
is right, and the outputs differ as much as they do for a real defect.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gguf_conformance.generators.plan import plan, start
from gguf_conformance.generators.recipes import Recipe

from ...architectures import Key, KeyFault, ModelView, Use, keys
from ..probes import PROBE_LENGTH

# An indexer's score is 0 where ReLU silences every head, which each head more makes half as likely.
_INDEXER_HEADS = 32

Values = dict[Key[Any], Any]


def feedable(recipe: Recipe) -> Recipe:
    """`meaningful`, and causal, since attending both ways would leave the cache untested."""
    architecture = recipe.architecture
    has_key = recipe.variant.keys is Use.ALL_KEYS and architecture.keys[keys.CAUSAL.name].use is Use.ALL_KEYS
    return _with(meaningful(recipe), {keys.CAUSAL: None} if has_key and architecture.run.fed_in_parts else {})


def meaningful(recipe: Recipe) -> Recipe:
    """Without some values that a variant with every key has only for the loader's sake."""
    architecture, values = recipe.architecture, Values()
    if recipe.variant.keys is Use.ALL_KEYS:
        if (
            architecture.run.gives == "embeddings" or architecture.run.process == "encode-features"
        ) and architecture.keys[keys.EMBEDDING_LENGTH_OUT.name].use is Use.ALL_KEYS:
            # The graph's rows are not of this length, so each would be read from within another.
            values[keys.EMBEDDING_LENGTH_OUT] = None
        if (
            keys.KV_LORA_RANK.name in architecture.keys
            and architecture.keys[keys.ROPE_DIMENSION_COUNT_SWA.name].use is Use.ALL_KEYS
        ):
            # Latent keys have one rotary part in every block, and a shift would look for a shorter one elsewhere.
            values[keys.ROPE_DIMENSION_COUNT_SWA] = None
        if architecture.run.process == "cache-features":
            # Features are fed with a position in time alone, which other sections of M-RoPE do not see.
            values |= {keys.ROPE_SECTIONS: None, keys.ROPE_SECTION_ORDER: None}
    return _with(recipe, values)


def untied(
    recipe: Recipe, *, rounds: bool, drafts: bool, noisy: bool = False, base: Callable[[Recipe], Recipe] = feedable
) -> Recipe:
    """For a check that `rounds`, all is picked that could tie. For the others, it is enough that no two are equal.

    A `noisy` target rounds more than the cache does, which is more than the probes' margin allows for.
    """
    changed = base(recipe)
    changed = _with(changed, _untied_indexer(changed, rounds))
    # The probes keep routers clear of ties only in the model as it was, and with its own hidden states.
    may_tie = rounds and (drafts or noisy or changed != recipe)
    if may_tie and (experts := start(changed.architecture, changed.variant).experts):
        dense = _with(changed, {keys.EXPERT_USED_COUNT: experts, **recipe.architecture.run.to_use_every_expert})
        # A loader may take only one count.
        with suppress(KeyFault):
            plan(dense.architecture, dense.variant)
            return dense
    return changed


def indexer_chooses(view: ModelView) -> bool:
    """Whether an indexer leaves out tokens of a probe. A real model's keeps hundreds."""
    is_read = keys.INDEXER_TOP_K.name in view.architecture.keys and view.reads(keys.INDEXER_TOP_K)
    return is_read and 0 < view[keys.INDEXER_TOP_K] < PROBE_LENGTH


def _untied_indexer(recipe: Recipe, rounds: bool) -> Values:
    view, declared = start(recipe.architecture, recipe.variant), recipe.architecture.keys
    if not indexer_chooses(view):
        return {}
    if rounds:
        # A multiple, since some loaders want the size of a pool to divide it.
        return {keys.INDEXER_TOP_K: view[keys.INDEXER_TOP_K] * PROBE_LENGTH}
    # A declaration with a sample of its own has a graph that takes no other.
    heads = declared.get(keys.INDEXER_HEAD_COUNT.name)
    return {heads: _INDEXER_HEADS} if heads and heads.sample is keys.INDEXER_HEAD_COUNT.sample else {}


def _with(recipe: Recipe, values: Values) -> Recipe:
    return replace(recipe, variant=recipe.variant.but(values))
