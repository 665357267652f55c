"""Llama as an embedding model."""

from functools import partial

from ... import forward as f
from .llama import dense_or_mixtral


@f.forward("llama-embed")
def llama_embed(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """It attends both ways only if the file says so."""
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, partial(f.attention, rope=f.NEIGHBOURS), dense_or_mixtral)
    return f.rms_norm(model, "output_norm", x)
