"""Mellum."""

from ... import forward as f
from ..sliding_rope import plain_rope_if_sliding


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=plain_rope_if_sliding(block, f.HALVES), qk_norm=f.rms_norm)


@f.forward("mellum", after=f.TRANSFORMERS)
def mellum(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, f.experts)


@f.draft("mellum")
def mellum_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(model, tokens, states, _attention, f.experts)
