"""Linear attention by the delta rule: Qwen's gated delta net, and Kimi delta attention (KDA)."""

import math

import numpy as np

from ...architectures import keys
from .arrays import Array
from .attention import per_head
from .convolution import causal_convolution
from .definition import Departure
from .norms import l2_norm, rms_norm
from .operations import Activation, sigmoid, silu, softplus
from .weights import BlockWeights

# The models build this in, whatever the epsilon of their other norms.
_L2_EPSILON = 1e-6

RMS_EPSILON_IN_L2_NORM = Departure(
    "rms-epsilon-in-l2-norm",
    "the target normalizes the delta rule's queries and keys with the RMS epsilon, not 1e-6",
    slight=True,
)


def delta_rule(block: BlockWeights, q: Array, k: Array, v: Array, log_decay: Array, strength: Array) -> Array:
    """Each head has a matrix from keys to values. It decays, and then what it holds for the key moves toward the value.

    `log_decay` has an entry for each element of a key, or one for all. `strength` has one for each head.
    """
    epsilon = block[keys.RMS_EPSILON] if block.departs(RMS_EPSILON_IN_L2_NORM) else _L2_EPSILON
    q, k, decay = l2_norm(q, epsilon) / math.sqrt(q.shape[-1]), l2_norm(k, epsilon), np.exp(log_decay)
    state, outputs = np.zeros((*k.shape[1:], v.shape[-1])), np.empty_like(v)
    for t in range(len(v)):
        state *= decay[t, :, :, None]
        correction = strength[t, :, None, None] * (v[t, :, None] - k[t, :, None] @ state)
        state += k[t, :, :, None] * correction
        outputs[t, :, None] = q[t, :, None] @ state
    return outputs


def gated_delta_net(block: BlockWeights, x: Array, *, tiled: bool = True, gate: Activation = silu) -> Array:
    """Several value heads share a query and key head: those a whole round apart if `tiled`, and else neighbours."""
    key_heads, heads = block[keys.SSM_GROUP_COUNT], block[keys.SSM_TIME_STEP_RANK]
    (qkv, z), (beta, alpha) = _qkv_and_gate(block, x), _beta_and_alpha(block, x)
    convolved = per_head(_convolved(block, "ssm_conv1d", qkv), 2 * key_heads + heads)
    q, k, v = np.split(convolved, [key_heads, 2 * key_heads], axis=1)
    shared = np.arange(heads) % key_heads if tiled else np.arange(heads) // (heads // key_heads)
    log_decay = block.tensor("ssm_a") * softplus(alpha + block.tensor("ssm_dt.bias"))
    y = delta_rule(block, q[:, shared], k[:, shared], v, log_decay[..., None], sigmoid(beta))
    return block.linear("ssm_out", rms_norm(block, "ssm_norm", y).reshape(z.shape) * gate(z))


def _qkv_and_gate(block: BlockWeights, x: Array) -> list[Array]:
    length = block[keys.SSM_STATE_SIZE]
    values = length * block[keys.SSM_TIME_STEP_RANK]
    if block.has("attn_qkv_gate"):
        return np.split(block.linear("attn_qkv_gate", x), [-values], axis=-1)
    if block.has("attn_qkv"):
        return [block.linear("attn_qkv", x), block.linear("attn_gate", x)]
    ends = np.cumsum([length, length, values // block[keys.SSM_GROUP_COUNT]]).tolist()
    *qkv, z = _split_by_key_head(block, block.linear("ssm_in", x), ends)
    return [np.concatenate(qkv, axis=-1), z]


def _beta_and_alpha(block: BlockWeights, x: Array) -> list[Array]:
    if block.has("ssm_ba"):
        return _split_by_key_head(block, block.linear("ssm_ba", x), 2)
    if block.has("ssm_beta_alpha"):
        return np.split(block.linear("ssm_beta_alpha", x), 2, axis=-1)
    return [block.linear("ssm_beta", x), block.linear("ssm_alpha", x)]


def _split_by_key_head(block: BlockWeights, fused: Array, parts: int | list[int]) -> list[Array]:
    """For a projection that holds all parts of the first key head, then all of the second."""
    groups = per_head(fused, block[keys.SSM_GROUP_COUNT])
    return [part.reshape(len(fused), -1) for part in np.split(groups, parts, axis=-1)]


def kimi_delta_attention(block: BlockWeights, x: Array, *, negated_rates: bool = True) -> Array:
    """Each element of a key decays at its own pace. Most converters store the heads' rates as `negated_rates`."""
    heads = block.sizes.heads
    q, k, v = (
        per_head(_convolved(block, f"ssm_conv1d_{part}", projected), heads)
        for part, projected in zip("qkv", _equal_qkv(block, x), strict=True)
    )
    rates = block.tensor("ssm_a").reshape(heads, 1) * (-1 if negated_rates else 1)
    forget = per_head(_gate_logits(block, "ssm_f", x) + block.tensor("ssm_dt.bias"), heads)
    bound = block.get(keys.KDA_GATE_LOWER_BOUND, -math.inf)
    log_decay = bound * sigmoid(rates * forget) if bound > -math.inf else -rates * softplus(forget)
    y = rms_norm(block, "ssm_norm", delta_rule(block, q, k, v, log_decay, sigmoid(block.linear("ssm_beta", x))))
    return block.linear("attn_output", y.reshape(len(x), -1) * sigmoid(_gate_logits(block, "ssm_g", x)))


def _equal_qkv(block: BlockWeights, x: Array) -> list[Array]:
    if not block.has("attn_qkv"):
        return [block.linear(f"attn_{part}", x) for part in "qkv"]
    parts = zip("qkv", np.split(block.linear("attn_qkv", x), 3, axis=-1), strict=True)
    return [projected + block.optional(f"attn_{part}.bias", 0.0) for part, projected in parts]


def _gate_logits(block: BlockWeights, stem: str, x: Array) -> Array:
    """Through a low-rank pair of weights, or through one, which may be named as the first of a pair is."""
    y = block.linear(stem if block.has(stem) else f"{stem}_a", x)
    return block.linear(f"{stem}_b", y) if block.has(f"{stem}_b") else y


def _convolved(block: BlockWeights, stem: str, x: Array) -> Array:
    return silu(causal_convolution(x, block.weight(stem).reshape(x.shape[1], -1)))
