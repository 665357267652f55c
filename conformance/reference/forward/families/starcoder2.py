"""StarCoder2, CodeShell, Jais 2 and Nemotron: RoPE, layer norms and an ungated FFN."""

from functools import partial

from ... import forward as f
from .gpt2 import gelu_ffn, stack

_attention = partial(f.attention, rope=f.HALVES)


@f.forward("starcoder2", after=f.TRANSFORMERS, has_gelu=True)
def starcoder2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The model has a sliding window, which the converter does not write."""
    return f.decoder(model, tokens, _attention, gelu_ffn, f.layer_norm)


@f.forward("codeshell", after="WisdomShell/codeshell", has_gelu=True)
def codeshell(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.lookup("token_embd" if model.has("token_embd") else "output", tokens)
    return stack(model, x, _attention, gelu_ffn)


@f.forward("jais2", "nemotron", after=f.TRANSFORMERS)
def nemotron(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The converter has added 1 to the weights of Nemotron's norms."""
    return f.decoder(model, tokens, _attention, partial(f.ffn, activation=f.squared_relu), f.layer_norm)
