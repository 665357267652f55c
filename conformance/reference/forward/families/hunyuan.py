"""Hunyuan: dense, with vision, with experts, and V3."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys
from ... import forward as f
from ..attention_variants import attention_normed_after_rope

FOURTH_SECTION_AT_ZERO = f.Departure(
    "fourth-section-at-zero", "the target gives text position 0 in the fourth section of M-RoPE, so it does not turn"
)


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return attention_normed_after_rope(block, x, f.rope_of(block, f.HALVES))


@f.forward("hunyuan-dense", after=f.TRANSFORMERS)
def hunyuan_dense(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention)


def _vl_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Text has its own position in each of the four sections."""
    rope = f.rope_of(block, f.HALVES)
    if block.departs(FOURTH_SECTION_AT_ZERO) and min((sections := block[keys.ROPE_SECTIONS])[:2]) > 0:
        in_fourth = np.arange(rope.length // 2) % sum(sections) >= sum(sections[:3])
        rope = replace(rope, divisors=np.where(in_fourth, np.inf, rope.divisors))
    return attention_normed_after_rope(block, x, rope)


@f.forward("hunyuan_vl", after=f.TRANSFORMERS)
def hunyuan_vl(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _vl_attention)


def _experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.experts(block, x, normalize=True) + f.shared_experts(block, x)


@f.forward("hunyuan-moe", after=f.TRANSFORMERS)
def hunyuan_moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _experts)


_v3_attention = partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm)


def _v3_feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    routing = f.route(block, block.linear("ffn_gate_inp", x), bias="exp_probs_b")
    return f.run_experts(block, x, routing) + f.shared_experts(block, x)


@f.forward("hy_v3", after=f.TRANSFORMERS)
def hy_v3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _v3_attention, _v3_feed_forward)


@f.draft("hy_v3")
def hy_v3_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(model, tokens, states, _v3_attention, _v3_feed_forward)
