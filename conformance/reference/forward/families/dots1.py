"""dots.llm1."""

from functools import partial

from ... import forward as f


@f.forward("dots1", after=f.TRANSFORMERS)
def dots1(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm), f.dense_or_experts)
