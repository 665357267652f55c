"""GLM 4."""

from functools import partial

from ... import forward as f
from ..mrope import pairing_unless_sections


@f.forward("glm4", after=f.TRANSFORMERS)
def glm4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=pairing_unless_sections(model))
    return f.decoder(model, tokens, attention, f.fused_gated_ffn, wiring=f.sandwich_block)
