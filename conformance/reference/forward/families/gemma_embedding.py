"""EmbeddingGemma 1 and 2: Gemma 3 and Gemma 4, attending both ways."""

from ....architectures import keys
from ... import forward as f
from . import gemma, gemma4


def _mask(block: f.BlockWeights) -> f.Mask:
    return f.symmetric(block, block[keys.SLIDING_WINDOW]) if block.sliding else f.visible(block, causal=False)


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=gemma.local_or_global_rope(block), qk_norm=f.rms_norm, mask=_mask(block))


@f.forward("gemma-embedding", after=f.TRANSFORMERS, has_gelu=True)
def gemma_embedding(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = gemma.scaled_embedding(model, tokens)
    for block in model.blocks:
        x = f.sandwich_block(block, x, _attention, gemma.geglu_ffn)
    x = f.rms_norm(model, "output_norm", x)
    # These follow the pooling, with which they commute.
    for stem in filter(model.has, ("dense_2", "dense_3")):
        x = model.linear(stem, x)
    return x


@f.forward("gemma-embedding2", after=f.TRANSFORMERS, has_gelu=True)
def gemma_embedding2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return model.linear("output", f.rms_norm(model, "output_norm", gemma4.hidden_states(model, tokens, _mask)))
