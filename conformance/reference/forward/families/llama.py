"""Llama."""

from functools import partial

from ... import forward as f


def dense_or_mixtral(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.experts(block, x, normalize=True) if block.has("ffn_gate_inp") else f.gated_ffn(block, x)


@f.forward("llama", after=f.TRANSFORMERS)
def llama(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS), dense_or_mixtral)
