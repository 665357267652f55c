"""K2 Horizon: norms over groups, and optionally a mixture of experts for the values."""

import math

import numpy as np

from ....architectures import keys
from ....architectures.families.k2_horizon import NORM_GROUPS, VALUE_EXPERTS_USED
from ... import forward as f
from ..attention_variants import output_gate

ROPE_WITHIN_FIRST_ELEMENTS = f.Departure(
    "rope-within-first-elements",
    "the target's partial RoPE pairs elements within the start of a head, where partners are half a head apart",
)
VALUE_WEIGHTS_BY_KEY = f.Departure(
    "value-weights-by-key", "the target normalizes the value experts' weights only if it does those of the FFN's"
)


def _grouped_norm(owner: f.Weights, stem: str, x: f.Array, groups: int | None = None) -> f.Array:
    normed = f.rms_norm(owner, None, f.per_head(x, groups or owner[NORM_GROUPS]))
    return normed.reshape(x.shape) * owner.weight(stem).ravel()


def _turned_heads(block: f.BlockWeights, stem: str, x: f.Array, heads: int) -> f.Array:
    """Queries or keys. The order of a head's elements changes in both alike, which the scores do not show."""
    y = block.linear(stem, x)
    y = f.per_head(_grouped_norm(block, f"{stem}_norm", y, heads) if block.has(f"{stem}_norm") else y, heads)
    if block.departs(ROPE_WITHIN_FIRST_ELEMENTS):
        return f.rope_of(block, f.HALVES)(y)
    return f.rope_of(block, f.NEIGHBOURS)(np.stack(np.split(y, 2, axis=-1), axis=-1).reshape(y.shape))


def _values(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("attn_v_exps"):
        return block.linear("attn_v", x)
    logits, used = block.linear("attn_v_gate", x, bias=False), block[VALUE_EXPERTS_USED]
    scores = f.softmax(logits) if block[keys.EXPERT_GATING_FUNC] == keys.SOFTMAX else f.sigmoid(logits)
    chosen = f.highest(scores + block.optional("attn_v_gate.bias", 0.0), used)
    normalize = block[keys.EXPERT_WEIGHTS_NORM] if block.departs(VALUE_WEIGHTS_BY_KEY) else used > 1
    routing = f.route(block, logits, normalize=normalize, chosen=chosen)
    width = block.sizes.kv_heads * block.sizes.value_length
    return f.mix(x, routing, lambda number, rows: f.silu(block.expert("attn_v_exps", number, rows)), width)


def _binary_softplus(x: f.Array) -> f.Array:
    return f.softplus(x * math.log(2)) / math.log(2)


def _attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    heads, kv_heads = block.sizes.heads, block.sizes.kv_heads
    q, k = _turned_heads(block, "attn_q", x, heads), _turned_heads(block, "attn_k", x, kv_heads)
    y = f.attend(q, k, f.per_head(_values(block, x), kv_heads), f.visible(block))
    return block.linear("attn_output", y * output_gate(block, x, _binary_softplus))


@f.forward("k2-horizon", after="vllm-project/vllm")
def k2_horizon(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _attention, f.dense_or_experts, _grouped_norm)
