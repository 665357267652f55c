"""Qwen 3.5: gated delta net blocks between gated attention blocks."""

import numpy as np

from ....architectures import keys as k
from ... import forward as f
from ..mrope import interleaved_mrope


def gated_attention(block: f.BlockWeights, x: f.Array, mask: f.Mask | None = None) -> f.Array:
    """The second half of each head of the query projection is the gate of that head's output."""
    q, key, v = f.project_qkv(block, x, query_width=2 * block.sizes.heads * block.sizes.key_length)
    q, gate = np.split(q, 2, axis=-1)
    rope = interleaved_mrope(block)
    q, key = rope(f.rms_norm(block, "attn_q_norm", q)), rope(f.rms_norm(block, "attn_k_norm", key))
    y = f.attend(q, key, v, f.visible(block) if mask is None else mask)
    return block.linear("attn_output", y * f.sigmoid(gate).reshape(y.shape))


def feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    return f.experts(block, x, normalize=True) + f.shared_experts(block, x)


def _block(block: f.BlockWeights, x: f.Array, mixer: f.Layer) -> f.Array:
    return f.pre_norm_block(block, x, mixer, feed_forward, second_norm="post_attention_norm")


def hybrid_decoder(model: f.ModelWeights, tokens: f.Tokens, delta_net: f.Layer) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = _block(block, x, delta_net if block.own(k.RECURRENT_LAYERS) else gated_attention)
    return model.head(f.rms_norm(model, "output_norm", x))


@f.forward("qwen35", "qwen35moe", after=f.TRANSFORMERS)
def qwen35(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return hybrid_decoder(model, tokens, f.gated_delta_net)


@f.draft("qwen35", "qwen35moe")
def qwen35_draft(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    block = model.mtp_block
    return f.mtp_head(block, _block(block, f.mtp_input(block, tokens, states), gated_attention))
