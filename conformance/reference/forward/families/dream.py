"""Diffusion language models: decoders that attend both ways."""

from functools import partial

from ... import forward as f
from .bert import attention_both_ways

_normed_attention = partial(attention_both_ways, qk_norm=f.rms_norm)


@f.forward("dream", after="NVlabs/Fast-dLLM")
def dream(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, attention_both_ways)


@f.forward("llada", after="NVlabs/Fast-dLLM")
def llada(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(attention_both_ways, rope=f.NEIGHBOURS))


@f.forward("llada-moe")
def llada_moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _normed_attention, f.experts)


@f.forward("rnd1", after="RadicalNumerics/RND1")
def rnd1(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _normed_attention, partial(f.experts, normalize=True))
