"""AFMoE and Laguna."""

import math

from ... import forward as f
from ..attention_variants import output_gate
from ..sliding_rope import plain_rope_if_sliding

ROPE_BY_BLOCK_NUMBER = f.Departure(
    "rope-by-block-number", "the target leaves RoPE out of every fourth block, and not out of the full-attention ones"
)


def _afmoe_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    has_rope = block.index % 4 != 3 if block.departs(ROPE_BY_BLOCK_NUMBER) else block.sliding
    return f.attention(block, x, rope=f.HALVES if has_rope else None, qk_norm=f.rms_norm, gate=output_gate(block, x))


@f.forward("afmoe", after=f.TRANSFORMERS)
def afmoe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    # The definition scales the embedding only with `mup_enabled`, for which files have no key.
    x = model.embed(tokens) * math.sqrt(model.view.embd)
    for block in model.blocks:
        x = f.sandwich_block(block, x, _afmoe_attention, f.dense_or_experts)
    return model.head(f.rms_norm(model, "output_norm", x))


def _laguna_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    rope, gate = plain_rope_if_sliding(block, f.HALVES), output_gate(block, x, f.softplus)
    return f.attention(block, x, rope=rope, qk_norm=f.rms_norm, gate=gate)


@f.forward("laguna", after=f.TRANSFORMERS)
def laguna(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _laguna_attention, f.dense_or_experts)
