"""DeepSeek's models with ordinary attention: DeepSeekMoE and the language model of DeepSeek-OCR."""

import math
from dataclasses import replace
from functools import partial

from ... import forward as f
from .deepseek2 import v2_or_v3_ffn

OCR_ROPE_UNSCALED = f.Departure(
    "ocr-rope-unscaled", "the target does not scale RoPE as the file says, and puts YaRN's magnitude on the scores"
)


@f.forward("deepseek")
def deepseek(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS), f.dense_or_experts)


def ocr_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """RoPE turns the whole head. The key for its length is that of latent attention, which the converter sets to 0."""
    length = block.sizes.key_length
    rope = replace(f.rope_of(block, f.HALVES), length=length)
    if (rope.factor, rope.magnitude) == (1, 1) or not block.departs(OCR_ROPE_UNSCALED):
        return f.attention(block, x, rope=rope)
    magnitude = rope.magnitude * (1.0 if rope.yarn else f.yarn_magnitude(rope.factor))
    unscaled = f.Rope(f.HALVES, block.positions, length, rope.base)
    return f.attention(block, x, rope=unscaled, scale=magnitude**2 / math.sqrt(length))


@f.forward("deepseek2-ocr", after=f.TRANSFORMERS)
def deepseek2_ocr(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, ocr_attention, v2_or_v3_ffn)
