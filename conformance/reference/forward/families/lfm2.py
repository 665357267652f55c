"""LFM2 and LFM3: gated short convolutions between attention blocks."""

from dataclasses import replace

import numpy as np

from ....architectures import keys
from ... import forward as f


def _short_convolution(block: f.BlockWeights, x: f.Array, *, centred: bool = False) -> f.Array:
    b, c, x = np.split(block.linear("shortconv.in_proj", x), 3, axis=-1)
    kernel = block.weight("shortconv.conv")
    ahead = (kernel.shape[-1] - 1) // 2 if centred else 0
    mixed = f.causal_convolution(np.pad(b * x, ((0, ahead), (0, 0))), kernel)[ahead:]
    return block.linear("shortconv.out_proj", c * mixed)


def _lfm2_mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.sizes.kv_heads:
        return _short_convolution(block, x, centred=not block[keys.CAUSAL])
    # There is no pattern key: given a window, every attention block slides.
    rope, window = f.rope_of(block, f.HALVES), block.get(keys.SLIDING_WINDOW, 0)
    if window:
        rope = replace(rope, length=block[keys.ROPE_DIMENSION_COUNT_SWA])
    return f.attention(block, x, rope=rope, qk_norm=f.rms_norm, mask=f.visible(block, window=window))


def _dense_or_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.experts(block, x, normalize=True) if block.has("ffn_gate_inp") else f.gated_ffn(block, x)


@f.forward("lfm2", "lfm2moe", after=f.TRANSFORMERS)
def lfm2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    if model.get(keys.DECISION_BLOCK_COUNT, 0):
        raise f.NoReference("a decision model gives scores, and has no logits")
    x = model.embed(tokens)
    for block in model.blocks:
        x = f.pre_norm_block(block, x, _lfm2_mixer, _dense_or_experts)
    # Despite its name, this is the final norm.
    return model.head(f.rms_norm(model, "token_embd_norm", x))


def _lfm3_mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.sizes.kv_heads:
        return _short_convolution(block, x)
    rope, mask = f.rope_of(block, f.HALVES, scaled=not block.sliding), f.visible(block)
    if block.sliding:
        # The file's divisors stop the slow pairs of the full blocks, which alone may read ahead.
        rope, mask = replace(rope, divisors=1.0), f.visible(block, causal=True)
    gate = np.repeat(f.sigmoid(block.linear("attn_gate", x)), block.sizes.value_length, axis=-1)
    return f.attention(block, x, rope=rope, qk_norm=f.rms_norm, mask=mask, gate=gate)


@f.forward("lfm3", after=f.TRANSFORMERS)
def lfm3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        wiring = f.sandwich_block if block.has("post_attention_norm") else f.pre_norm_block
        x = wiring(block, x, _lfm3_mixer)
    return model.head(f.rms_norm(model, "output_norm", x))
