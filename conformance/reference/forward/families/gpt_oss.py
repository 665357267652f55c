"""gpt-oss."""

import numpy as np

from ... import forward as f

# The file has no keys for these.
_LIMIT, _SHARPNESS = 7.0, 1.702


def clamped_unit(gate: f.Array, up: f.Array) -> f.Array:
    gate, up = np.minimum(gate, _LIMIT), np.clip(up, -_LIMIT, _LIMIT)
    return gate * f.sigmoid(_SHARPNESS * gate) * (up + 1.0)


@f.forward("gpt-oss", after=f.TRANSFORMERS)
def gpt_oss(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = x + f.attention(block, f.rms_norm(block, "attn_norm", x), rope=f.HALVES)
        x = x + f.experts(block, f.rms_norm(block, "post_attention_norm", x), clamped_unit, gating=f.SOFTMAX_OF_CHOSEN)
        block.record(x)
    return model.head(f.rms_norm(model, "output_norm", x))
