"""ERNIE 4.5, and PaddleOCR, which is built on it."""

from functools import partial

from ....architectures import keys
from ... import forward as f

_attention = partial(f.attention, rope=f.NEIGHBOURS)


@f.forward("ernie4_5", after=f.TRANSFORMERS)
def ernie4_5(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention)


@f.forward("paddleocr", after=f.TRANSFORMERS)
def paddleocr(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES))


def _dense_or_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not (step := block[keys.INTERLEAVE_MOE_LAYER_STEP]):
        raise f.NoReference(f"{keys.INTERLEAVE_MOE_LAYER_STEP.name} is 0")
    if block.index < block[keys.LEADING_DENSE_BLOCK_COUNT] or (block.index + 1) % step:
        return f.gated_ffn(block, x)
    return f.experts(block, x, normalize=True) + f.shared_experts(block, x)


@f.forward("ernie4_5-moe", after=f.TRANSFORMERS)
def ernie4_5_moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _dense_or_experts)
