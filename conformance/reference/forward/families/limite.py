"""Limite: value embeddings, exclusive self-attention, and dense connections between blocks. No norm has a weight."""

import numpy as np

from ....architectures import keys
from ....architectures.families.limite import LOGIT_CAP, TAP_COUNT, TAPS, XSA_EPSILON
from ... import forward as f
from ..attention_variants import output_gate
from ..sliding_rope import rope_if_sliding


def _without_own_value(block: f.BlockWeights, y: f.Array, v: f.Array) -> f.Array:
    """Takes from each head's output a learned share of its part along the position's own value."""
    heads = f.per_head(y, block.sizes.heads)
    direction = v / np.maximum(np.linalg.norm(v, axis=-1, keepdims=True), block[XSA_EPSILON])
    direction = np.repeat(direction, block.sizes.heads // block.sizes.kv_heads, axis=1)
    along = (heads * direction).sum(axis=-1) * block.weight("attn_xsa_alpha")
    result: f.Array = y - (along[..., None] * direction).reshape(y.shape)
    return result


def _attention(block: f.BlockWeights, x: f.Array, embedded_values: f.Array) -> f.Array:
    q, k, v = f.project_qkv(block, x)
    if block.has("attn_ve_gate"):
        v = v + f.sigmoid(block.linear("attn_ve_gate", x))[..., None] * embedded_values.reshape(v.shape)
    rope = rope_if_sliding(block, f.NEIGHBOURS)
    q, k = rope(f.rms_norm(block, None, q)), rope(f.rms_norm(block, None, k))
    y = f.attend(q, k, v, f.visible(block), block[keys.ATTENTION_SCALE])
    if block.has("attn_xsa_alpha"):
        y = _without_own_value(block, y, v)
    return block.linear("attn_output", y * output_gate(block, x))


def _mixed(block: f.BlockWeights, x: f.Array, inputs: dict[int, f.Array]) -> tuple[f.Array, f.Array]:
    """What attention reads, and what its output is added to: two weighted sums of the tapped blocks' inputs."""
    if not block.has("mudd_up"):
        return x, x
    count = block[TAP_COUNT]
    taps = block[TAPS][block.index * count :][:count]
    if not inputs.keys() >= set(taps):
        raise f.NoReference(f"block {block.index} taps a block that does not come before it")
    hidden = f.exact_gelu(block.linear("mudd_down", f.rms_norm(block, None, x)))
    mixes = f.per_head(block.linear("mudd_up", hidden), 2) @ np.stack([inputs[tap] for tap in taps], axis=1)
    return mixes[:, 0], mixes[:, 1]


@f.forward("limite", after="paradigma-inc/limite-violetto", has_gelu=True)
def limite(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x, embedded_values = f.rms_norm(model, None, model.embed(tokens)), model.lookup("value_embd", tokens)
    tapped, inputs = model[TAPS] if model[TAP_COUNT] else (), {}
    for block in model.blocks:
        if block.index in tapped:
            inputs[block.index] = x
        read, kept = _mixed(block, x, inputs)
        x = kept * block.weight("attn_resid_scale") + _attention(block, f.rms_norm(block, None, read), embedded_values)
        x = block.record(x * block.weight("ffn_resid_scale") + f.gated_ffn(block, f.rms_norm(block, None, x)))
    logits = model.head(f.rms_norm(model, None, x))
    cap, shift, temperature = model[LOGIT_CAP]
    return cap * f.sigmoid((logits + shift) / temperature) if cap else logits
