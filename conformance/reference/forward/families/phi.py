"""Phi-2, Phi-3, PhiMoE and ChatGLM."""

from functools import partial

import numpy as np

from ....architectures import keys
from ... import forward as f

NO_WINDOW = f.Departure("no-window", "the target attends to tokens before the sliding window")
RMS_FOR_LAYER_NORM = f.Departure("rms-for-layer-norm", "the target's norms do not subtract the mean")
SOFTMAX_FOR_SPARSEMIXER = f.Departure(
    "softmax-for-sparsemixer", "the target weights the experts by a softmax over those chosen, and not by SparseMixer"
)

# Twice `router_jitter_noise`, for which the file has no key.
_RIVAL_MARGIN = 0.02


@f.forward("phi2", after=f.TRANSFORMERS, has_gelu=True)
def phi2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention, ffn = partial(f.attention, rope=f.HALVES), partial(f.ffn, activation=f.gelu)
    return f.decoder(model, tokens, attention, ffn, f.layer_norm, wiring=f.parallel_block)


def _windowed_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The window is as stored, since the view gives the 0 that the loader makes of it."""
    stored = block.view.stored(keys.SLIDING_WINDOW)
    window = stored.data if stored and stored.data and not block.departs(NO_WINDOW) else 0
    return f.attention(block, x, rope=f.HALVES, mask=f.visible(block, window=window))


@f.forward("phi3", after=f.TRANSFORMERS)
def phi3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _windowed_attention, f.fused_gated_ffn)


def _sparsemixer(logits: f.Array, count: int) -> f.Routing:
    """Experts are picked in turn. Each shares a softmax only with those still left whose logits are nearly its own."""
    ranking = f.highest(logits, logits.shape[-1])
    ranked = np.take_along_axis(logits, ranking, axis=-1)
    picked, others = ranked[:, :count, None], ranked[:, None, :]
    is_left = np.arange(logits.shape[-1]) >= np.arange(count)[:, None]
    is_near = picked - others <= _RIVAL_MARGIN * np.maximum(np.abs(others), picked)
    shares = f.softmax(np.where(is_left & is_near, others, -np.inf))
    return f.Routing(ranking[:, :count], shares.diagonal(axis1=1, axis2=2))


def _phimoe_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    if block.departs(SOFTMAX_FOR_SPARSEMIXER):
        return f.experts(block, x, normalize=True)
    return f.run_experts(block, x, _sparsemixer(block.linear("ffn_gate_inp", x), block.own(keys.EXPERT_USED_COUNT)))


@f.forward("phimoe", after=f.TRANSFORMERS)
def phimoe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Its norms are layer norms, though their epsilon is named for RMS."""
    norm = f.rms_norm if model.departs(RMS_FOR_LAYER_NORM) else f.layer_norm
    return f.decoder(
        model, tokens, _windowed_attention, _phimoe_experts, partial(norm, epsilon=model[keys.RMS_EPSILON])
    )


@f.forward("chatglm", after=f.TRANSFORMERS)
def chatglm(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS), f.fused_gated_ffn)
