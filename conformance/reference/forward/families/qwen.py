"""Qwen 2 and Qwen 3, and the text side of their vision models."""

from functools import partial

import numpy as np

from ... import forward as f
from ..mrope import interleaved_mrope

qwen2_attention = partial(f.attention, rope=f.HALVES)
qwen3_attention = partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm)


@f.forward("qwen2", "qwen2vl", after=f.TRANSFORMERS)
def qwen2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, qwen2_attention)


@f.forward("qwen2moe", after=f.TRANSFORMERS)
def qwen2moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, qwen2_attention, f.dense_or_experts)


def _qwen3_or_vl_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return qwen3_attention(block, x, rope=interleaved_mrope(block))


@f.forward("qwen3", "qwen3vl", after=f.TRANSFORMERS)
def qwen3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    logits = f.decoder(model, tokens, _qwen3_or_vl_attention)
    # Speech and alignment models have a head for only the last tokens.
    return np.pad(logits, ((0, 0), (model.view.vocab - logits.shape[1], 0)), constant_values=-np.inf)


@f.forward("qwen3moe", "qwen3vlmoe", after=f.TRANSFORMERS)
def qwen3moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _qwen3_or_vl_attention, partial(f.experts, normalize=True))
