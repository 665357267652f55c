"""OLMo, OLMo 2 and 3, and OLMoE."""

from dataclasses import replace
from functools import partial

from ... import forward as f


def norm_across_heads(block: f.Weights, stem: str, x: f.Array) -> f.Array:
    return f.rms_norm(block, stem, x.reshape(len(x), -1)).reshape(x.shape)


@f.forward("olmo", after=f.TRANSFORMERS)
def olmo(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS), norm=f.layer_norm)


def _olmo2_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """OLMo 3 does not stretch the context in its sliding blocks."""
    rope = f.rope_of(block, f.HALVES, scaled=not block.sliding)
    return f.attention(
        block, x, rope=replace(rope, magnitude=1.0) if block.sliding else rope, qk_norm=norm_across_heads
    )


@f.forward("olmo2", after=f.TRANSFORMERS)
def olmo2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _olmo2_attention, wiring=f.post_norm_block)


@f.forward("olmoe", after=f.TRANSFORMERS)
def olmoe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES, qk_norm=norm_across_heads), f.experts)
