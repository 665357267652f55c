"""Variations on attention that unrelated models have come to."""

import numpy as np

from .arrays import Array
from .attention import attend, project_qkv, visible
from .norms import rms_norm
from .operations import Activation, sigmoid
from .rope import Rope
from .weights import BlockWeights


def output_gate(block: BlockWeights, x: Array, activation: Activation = sigmoid) -> Array | float:
    """What the heads' outputs are multiplied by, from a gate for each head or for each element. 1 without a gate."""
    if not block.has("attn_gate"):
        return 1.0
    gates = activation(block.linear("attn_gate", x))
    return np.repeat(gates, block.sizes.value_length, axis=-1) if gates.shape[-1] == block.sizes.heads else gates


def attention_normed_after_rope(block: BlockWeights, x: Array, rope: Rope) -> Array:
    """The order matters, since the norm's weights differ between two elements that turn together."""
    q, k, v = project_qkv(block, x)
    q, k = rms_norm(block, "attn_q_norm", rope(q)), rms_norm(block, "attn_k_norm", rope(k))
    return block.linear("attn_output", attend(q, k, v, visible(block)))
