"""The three generations of Ling and Ring."""

from functools import partial

import numpy as np

from ....architectures import keys as k
from ... import forward as f
from ..latent import fixed_epsilon_norm
from ..mrope import has_sections

MROPE_OVER_HALVES = f.Departure(
    "mrope-over-halves", "the target's M-RoPE pairs the halves of a head, where the model pairs neighbours"
)
DENSE_FFN_CLAMPED = f.Departure(
    "dense-ffn-clamped", "the target applies the clamp of the shared experts to a dense FFN"
)


@f.forward("bailingmoe", after="ml-explore/mlx-lm")
def bailingmoe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS), f.dense_or_experts)


@f.forward("bailingmoe2", after=f.TRANSFORMERS)
def bailingmoe2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm), f.dense_or_experts)


def _gated_latent_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    pairing = f.HALVES if has_sections(block) and block.departs(MROPE_OVER_HALVES) else f.NEIGHBOURS
    gate = np.repeat(f.sigmoid(block.linear("attn_gate", x)), block[k.VALUE_LENGTH_MLA], axis=-1)
    return f.latent_attention(block, x, rope=pairing, gate=gate, norm=fixed_epsilon_norm)


def _mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
    if block.own(k.HEAD_COUNT_KV):
        return _gated_latent_attention(block, x)
    return f.kimi_delta_attention(block, x, negated_rates=False)


def _feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    routed, shared = (f.clamped_swiglu(block.own(key)) for key in (k.SWIGLU_CLAMP_EXP, k.SWIGLU_CLAMP_SHEXP))
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x, shared if block.departs(DENSE_FFN_CLAMPED) else f.swiglu)
    return f.experts(block, x, routed) + f.shared_experts(block, x, shared)


@f.forward("bailingmoe3", after=f.TRANSFORMERS)
def bailingmoe3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _mixer, _feed_forward)


@f.draft("bailingmoe3")
def bailingmoe3_draft(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    block = model.mtp_block
    x = f.pre_norm_block(block, f.mtp_input(block, tokens, states), _gated_latent_attention, _feed_forward)
    return model.head(f.rms_norm(block, "layer_output_norm", x))
