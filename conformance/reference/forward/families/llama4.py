"""Llama 4.

The file does not say which blocks have RoPE, whether queries and keys are normed, or how attention is sharpened. Those
are as in the released models.
"""

import numpy as np

from ....architectures import keys
from ... import forward as f

_NOPE_PERIOD = 4
_TEMPERATURE_SCALE, _TEMPERATURE_LENGTH = 0.1, 8192
_MAVERICK_EXPERTS = 128


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    q, k, v = f.project_qkv(block, x)
    chunk, mask = block[keys.SLIDING_WINDOW], f.visible(block, window=0)
    if chunk and (block.index + 1) % _NOPE_PERIOD == 0:
        q = q * f.temperature(block, _TEMPERATURE_SCALE, _TEMPERATURE_LENGTH, offset=1)
    else:
        rope = f.rope_of(block, f.NEIGHBOURS)
        q, k = rope(q), rope(k)
        if block.view.experts != _MAVERICK_EXPERTS:
            q, k = f.rms_norm(block, None, q), f.rms_norm(block, None, k)
    return block.linear("attn_output", f.attend(q, k, v, mask & f.chunked(block, chunk) if block.sliding else mask))


def _feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    """An expert's weight multiplies its input, and not its output."""
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    logits = block.linear("ffn_gate_inp", x)
    chosen = f.route(block, logits, gating=f.SOFTMAX_OF_CHOSEN).chosen
    inputs = x[:, None] * f.sigmoid(np.take_along_axis(logits, chosen, axis=-1))[..., None]
    one_expert_each = f.Routing(chosen.reshape(-1, 1), np.ones((chosen.size, 1)))
    outputs = f.run_experts(block, inputs.reshape(chosen.size, -1), one_expert_each)
    routed: f.Array = outputs.reshape(inputs.shape).sum(axis=1)
    return routed + f.shared_experts(block, x)


@f.forward("llama4", after=f.TRANSFORMERS)
def llama4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, _feed_forward)
