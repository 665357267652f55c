"""MiniMax-Text-01: lightning attention blocks between full attention blocks."""

import numpy as np

from ....architectures import keys as k
from ... import forward as f

# The model builds this in, whatever the epsilon of its other norms.
_LIGHTNING_EPSILON = 1e-6

RMS_EPSILON_IN_LIGHTNING_NORM = f.Departure(
    "rms-epsilon-in-lightning-norm",
    "the target norms the output of lightning attention with the RMS epsilon, not 1e-6",
    slight=True,
)


def lightning_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """No softmax. A key fades with distance, more slowly from head to head and from block to block."""
    heads, depth = block.sizes.heads, block.index / max(block.view.main_block_count - 1, 1)
    q, key, v = np.split(f.per_head(f.silu(block.linear("attn_qkv", x)), heads).swapaxes(0, 1), 3, axis=-1)
    rates = 2.0 ** (-8 * np.arange(1, heads + 1) / heads) * (1 - depth + 1e-5)
    distances = np.abs(block.positions[:, None] - block.positions)
    fading = np.tril(np.exp(-rates[:, None, None] * distances))
    y = ((q @ key.swapaxes(1, 2) * fading) @ v).swapaxes(0, 1).reshape(len(x), -1)
    epsilon = None if block.departs(RMS_EPSILON_IN_LIGHTNING_NORM) else _LIGHTNING_EPSILON
    gate = f.sigmoid(block.linear("attn_gate", x))
    return block.linear("attn_output", gate * f.rms_norm(block, "attn_norm_2", y, epsilon))


@f.forward("minimax-01", after=f.TRANSFORMERS)
def minimax_01(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The residual goes through each norm too, and is scaled."""
    x, alpha = model.embed(tokens), model[k.RESIDUAL_SCALE]
    for block in model.blocks:
        x = f.rms_norm(block, "attn_norm", x)
        y = lightning_attention(block, x) if block.own(k.RECURRENT_LAYERS) else f.attention(block, x, rope=f.HALVES)
        x = f.rms_norm(block, "ffn_norm", alpha * x + y)
        x = block.record(alpha * x + f.experts(block, x, normalize=True))
    return model.head(f.rms_norm(model, "output_norm", x))
