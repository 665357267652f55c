"""Ministral 3, and the text side of Voxtral Realtime."""

import numpy as np

from ....architectures import keys
from ....architectures.families.mistral3 import DELAY
from ... import forward as f
from .llama import dense_or_mixtral


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    q, k, v = f.project_qkv(block, x)
    if scale := block[keys.TEMPERATURE_SCALE]:
        q = q * f.temperature(block, scale, block[keys.ROPE_SCALING_ORIGINAL_CONTEXT])
    rope = f.rope_of(block, f.NEIGHBOURS)
    return block.linear("attn_output", f.attend(rope(q), rope(k), v, f.visible(block)))


def _delay_gain(block: f.BlockWeights) -> f.Array:
    """From a sinusoidal embedding of how many tokens the transcript lags behind the audio."""
    half = block.sizes.embd // 2
    angles = block[DELAY] * 10000.0 ** (-np.arange(half) / half)
    embedded = np.concatenate([np.cos(angles), np.sin(angles)])[None]
    return 1.0 + block.linear("ffn_norm_ada_up", f.exact_gelu(block.linear("ffn_norm_ada_down", embedded)))


def _feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    return dense_or_mixtral(block, x * _delay_gain(block) if block.has("ffn_norm_ada_down") else x)


@f.forward("mistral3", after=f.TRANSFORMERS)
def mistral3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _feed_forward)
