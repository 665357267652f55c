"""Maple, Flint, Beam and Kolibri 1, which have RoPE in their sliding-window blocks alone."""

import math
from functools import partial

import numpy as np

from ....architectures import keys
from ... import forward as f
from ..sliding_rope import rope_if_sliding


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=rope_if_sliding(block, f.HALVES), qk_norm=f.rms_norm)


def _maple_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    unit = f.clamped_swiglu(block.own(keys.SWIGLU_CLAMP_EXP), before_activation=True)
    return f.experts(block, x, unit, normalize=True)


@f.forward("maple", after="deepgrove-ai/mlx-lm-deepgrove")
def maple(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _maple_experts)


@f.forward("flint", after=f.TRANSFORMERS)
def flint(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The file lists the blocks that have RoPE."""
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm), f.dense_or_experts)


def _beam_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """In place of RoPE, full blocks have queries that grow with the position."""
    q, k, v = f.project_qkv(block, x)
    rope = rope_if_sliding(block, f.HALVES)
    q, k = rope(f.rms_norm(block, "attn_q_norm", q)), rope(f.rms_norm(block, "attn_k_norm", k))
    if not block.sliding:
        growth = (1 + (block.positions + 1) / block[keys.TEMPERATURE_LENGTH]) ** block[keys.TEMPERATURE_SCALE]
        q = q * growth[:, None, None]
    # The gate has a weight for each element, and a bias for each head.
    bias = np.repeat(block.tensor("attn_gate.bias"), v.shape[-1])
    gate = f.sigmoid(block.linear("attn_gate", x, bias=False) + bias)
    return block.linear("attn_output", gate * f.attend(q, k, v, f.visible(block)))


def _with_equal_share(x: f.Array, branch: f.Array, terms: int) -> f.Array:
    """The branch is the last of so many `terms`, whose sum is kept divided by the root of their number."""
    return (math.sqrt(terms - 1) * x + branch) / math.sqrt(terms)


@f.forward("beam", after=f.TRANSFORMERS)
def beam(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        y = _beam_attention(block, f.rms_norm(block, "attn_norm", x))
        x = _with_equal_share(x, f.rms_norm(block, "post_attention_norm", y), 2 * block.index + 2)
        y = f.dense_or_experts(block, f.rms_norm(block, "ffn_norm", x))
        x = block.record(_with_equal_share(x, f.rms_norm(block, "post_ffw_norm", y), 2 * block.index + 3))
    return f.softcap(model.head(f.rms_norm(model, "output_norm", x)), model[keys.FINAL_LOGIT_SOFTCAPPING])


def _kolibri1_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The router's bias is added to its logits, and not to the scores."""
    logits = block.linear("ffn_gate_inp", x)
    chosen = f.highest(logits + block.tensor("exp_probs_b.bias"), block.own(keys.EXPERT_USED_COUNT))
    return f.run_experts(block, x, f.route(block, logits, chosen=chosen)) + f.shared_experts(block, x)


@f.forward("kolibri1", after=f.TRANSFORMERS)
def kolibri1(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _kolibri1_experts, wiring=f.sandwich_block)
