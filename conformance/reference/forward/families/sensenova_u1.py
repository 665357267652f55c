"""SenseNova U1. The first half of a head is for time, and the second for height and width, which are 0 in text."""

from ....architectures import keys
from ... import forward as f


def _norm_of_each_half(owner: f.Weights, stem: str, heads: f.Array) -> f.Array:
    halves = heads.reshape(*heads.shape[:-1], 2, -1)
    return f.rms_norm(owner, None, halves).reshape(heads.shape) * owner.weight(stem)


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    # The converter refuses a model with scaled RoPE.
    rope = f.Rope(f.HALVES, block.positions, block.sizes.key_length // 2, block[keys.ROPE_FREQ_BASE])
    return f.attention(block, x, rope=rope, qk_norm=_norm_of_each_half)


@f.forward("sensenova_u1", after="OpenSenseNova/SenseNova-U1")
def sensenova_u1(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention)
