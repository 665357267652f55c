"""K2 Horizon: dense or with experts, and optionally with experts for the value projection too."""

from collections.abc import Iterator

from .. import OPTIONAL, UNCHECKED, Block, ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled, u32, zero_means

NORM_GROUPS = u32("attention.group_norm_groups", 4, 0, meaning=zero_means(1))
_MOST_VALUE_EXPERTS = 1024
_VALUE_EXPERTS = u32("attention.value_expert_count", 5, 0, use=Use.ALL_KEYS)
VALUE_EXPERTS_USED = u32("attention.value_expert_used_count", 2, 0, use=Use.ALL_KEYS)
_EXPERT_KEYS = (
    k.EXPERT_FEED_FORWARD_LENGTH,
    k.LEADING_DENSE_BLOCK_COUNT,
    k.MOE_EVERY_N_LAYERS,
    k.EXPERT_SHARED_COUNT.optional(0),
    k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
    k.EXPERT_WEIGHTS_SCALE,
    k.EXPERT_WEIGHTS_NORM,
    k.gating(k.SIGMOID),
)


def _require_value_experts(model: ModelView) -> None:
    count, used = model[_VALUE_EXPERTS], model[VALUE_EXPERTS_USED]
    model.require(count <= _MOST_VALUE_EXPERTS, _VALUE_EXPERTS, f"at most {_MOST_VALUE_EXPERTS}")
    model.require(used <= count, _VALUE_EXPERTS, f"at least value_expert_used_count, {used}")
    model.require(used or not count, VALUE_EXPERTS_USED, "above 0")


def _attention(block: Block, value_experts: int) -> Iterator[Slot]:
    embd, values, outputs = block.embd, block.kv_heads * block.value_length, block.heads * block.value_length
    for part, heads in (("q", block.heads), ("k", block.kv_heads)):
        yield block.weight(f"attn_{part}", embd, heads * block.key_length)
        # Files hold one flat norm for all heads, which the loader reshapes.
        yield block.weight(f"attn_{part}_norm", heads * block.key_length, need=OPTIONAL, any_shape=True)
    if value_experts:
        yield from b.linear(block, "attn_v_gate", embd, value_experts, bias=OPTIONAL)
        yield block.weight("attn_v_exps", embd, values, value_experts)
    else:
        yield block.weight("attn_v", embd, values)
    yield block.weight("attn_gate", embd, outputs, need=OPTIONAL)
    yield block.weight("attn_output", outputs, embd)


def _experts(block: Block) -> Iterator[Slot]:
    model, width = block.model, block[k.EXPERT_FEED_FORWARD_LENGTH]
    model.require(width, k.EXPERT_FEED_FORWARD_LENGTH, "above 0 in each block with experts")
    yield from b.experts(block, width, router_bias=OPTIONAL)
    if shared := model[k.EXPERT_SHARED_COUNT]:
        yield from b.shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or width * shared)


@architecture(
    "k2-horizon",
    keys=[
        k.RMS_EPSILON,
        k.YARN_BETA_FAST,
        k.YARN_BETA_SLOW,
        NORM_GROUPS,
        *(key.but(when=lambda model: model.experts) for key in _EXPERT_KEYS),
        _VALUE_EXPERTS,
        VALUE_EXPERTS_USED,
    ],
    variants=[
        v.YARN_BETAS,
        v.MOE,
        v.MOE.but(name="moe-minimal", keys=Use.MINIMAL, tensors=UNCHECKED),
        v.MOE.but({_VALUE_EXPERTS: 5, VALUE_EXPERTS_USED: 2}, name="value-experts"),
        v.MOE.but({_VALUE_EXPERTS: 5, VALUE_EXPERTS_USED: 2, k.EXPERT_WEIGHTS_NORM: False}, name="raw-weights"),
        v.MOE.but(
            {k.EXPERT_FEED_FORWARD_LENGTH: cycled(20, 28), k.EXPERT_SHARED_FEED_FORWARD_LENGTH: None}, name="per-layer"
        ),
    ],
)
def k2_horizon(model: ModelView) -> Iterator[Slot]:
    b.assume_divisor(model, NORM_GROUPS, model.embd, "the embedding length")
    _require_value_experts(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        is_routed = model.experts and block.index >= model[k.LEADING_DENSE_BLOCK_COUNT]
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from _attention(block, model[_VALUE_EXPERTS] if is_routed else 0)
        yield from _experts(block) if is_routed else b.gated_ffn(block)
