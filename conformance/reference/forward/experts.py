"""Mixtures of experts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...architectures import keys
from .arrays import Array, Tokens
from .definition import NoReference
from .feed_forward import Glu, gated_ffn, swiglu
from .operations import Activation, sigmoid, softmax, softplus
from .weights import BlockWeights, Weights

# The experts are picked by their logits, and the softmax is over those that were picked.
SOFTMAX_OF_CHOSEN = 3

_SCORES: dict[int, Activation] = {
    keys.SOFTMAX: softmax,
    keys.SIGMOID: sigmoid,
    SOFTMAX_OF_CHOSEN: lambda logits: logits,
    keys.SQRT_SOFTPLUS: lambda logits: np.sqrt(softplus(logits)),
}


class Routing(NamedTuple):
    """For each position, its experts and what the output of each is multiplied by."""

    chosen: Tokens
    weights: Array


def highest(scores: Array, count: int) -> Tokens:
    """The places of the highest scores along the last axis, the highest first."""
    return np.argsort(-scores, axis=-1, kind="stable")[..., :count]


def route(
    block: BlockWeights,
    logits: Array,
    *,
    gating: int | None = None,
    normalize: bool | None = None,
    scale: float | None = None,
    bias: str = "exp_probs_b.bias",
    ranked_by: int = 2,
    chosen: Tokens | None = None,
) -> Routing:
    """What is not given is as the file's keys have it. The `bias` sways the choice, and not the weights.

    A model that picks its experts in another way gives the `chosen` ones.
    """
    gating = block.get(keys.EXPERT_GATING_FUNC, keys.SOFTMAX) if gating is None else gating
    normalize = block.get(keys.EXPERT_WEIGHTS_NORM, False) if normalize is None else normalize
    scale = (block.get(keys.EXPERT_WEIGHTS_SCALE, 0.0) or 1.0) if scale is None else scale
    if gating not in _SCORES:
        raise NoReference(f"there is no gating function {gating}")
    scores = _SCORES[gating](logits)
    if chosen is None:
        eligible = _in_best_groups(block, scores + block.optional(bias, 0.0), ranked_by)
        chosen = highest(eligible, block.own(keys.EXPERT_USED_COUNT))
    weights = np.take_along_axis(scores, chosen, axis=-1)
    if gating == SOFTMAX_OF_CHOSEN:
        weights = softmax(weights)
    if normalize:
        weights = weights / weights.sum(axis=-1, keepdims=True)
    return Routing(chosen, weights * scale)


def _in_best_groups(block: Weights, scores: Array, ranked_by: int) -> Array:
    """Rules out the experts of the other groups. A group is as good as its `ranked_by` best experts together."""
    if block[keys.EXPERT_GROUP_COUNT] <= 1:
        return scores
    groups = scores.reshape(len(scores), block[keys.EXPERT_GROUP_COUNT], -1)
    best = highest(np.sort(groups, axis=-1)[..., -ranked_by:].sum(axis=-1), block[keys.EXPERT_GROUP_USED_COUNT])
    is_kept = np.zeros(groups.shape[:2], bool)
    np.put_along_axis(is_kept, best, True, axis=-1)
    return np.where(is_kept[..., None], groups, -np.inf).reshape(scores.shape)


def mix(x: Array, routing: Routing, expert: Callable[[int, Array], Array], width: int | None = None) -> Array:
    """The weighted sum of what each position's experts make of it. `expert` takes a number and the rows sent to it.

    `width` is that of an expert's output, if it is not that of its input.
    """
    total = np.zeros((len(x), width or x.shape[-1]))
    for number in sorted(set(routing.chosen.ravel().tolist())):
        is_chosen = routing.chosen == number
        # A table of experts may name one twice for a token.
        rows, weights = is_chosen.any(axis=-1).nonzero()[0], routing.weights.sum(axis=-1, where=is_chosen)
        total[rows] += weights[rows, None] * expert(number, x[rows])
    return total


def gated_expert(block: Weights, number: int, x: Array, unit: Glu = swiglu, suffix: str = "_exps") -> Array:
    if block.has(f"ffn_gate_up{suffix}"):
        gate, up = np.split(block.expert(f"ffn_gate_up{suffix}", number, x), 2, axis=-1)
    else:
        gate, up = block.expert(f"ffn_gate{suffix}", number, x), block.expert(f"ffn_up{suffix}", number, x)
    return block.expert(f"ffn_down{suffix}", number, unit(gate, up))


def run_experts(block: Weights, x: Array, routing: Routing, unit: Glu = swiglu, *, suffix: str = "_exps") -> Array:
    return mix(x, routing, lambda number, rows: gated_expert(block, number, rows, unit, suffix))


def experts(
    block: BlockWeights,
    x: Array,
    unit: Glu = swiglu,
    *,
    gating: int | None = None,
    normalize: bool | None = None,
    scale: float | None = None,
) -> Array:
    """The router and the routed experts."""
    routing = route(block, block.linear("ffn_gate_inp", x), gating=gating, normalize=normalize, scale=scale)
    return run_experts(block, x, routing, unit)


def shared_experts(block: Weights, x: Array, unit: Glu = swiglu) -> Array:
    """Those that every position goes through, behind their gate if they have one. Zeros if the block has none."""
    if not block.has("ffn_up_shexp"):
        return np.zeros_like(x)
    y = gated_ffn(block, x, unit, suffix="_shexp")
    return y * sigmoid(block.linear("ffn_gate_inp_shexp", x)) if block.has("ffn_gate_inp_shexp") else y


def dense_or_experts(block: BlockWeights, x: Array, unit: Glu = swiglu) -> Array:
    """A gated FFN or, in a block with a router, routed and shared experts as the file's keys have them."""
    if not block.has("ffn_gate_inp"):
        return gated_ffn(block, x, unit)
    return experts(block, x, unit) + shared_experts(block, x, unit)
