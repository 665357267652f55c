"""Cohere 2 with experts."""

from collections.abc import Iterator

from .. import ModelView, Mtp, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture(
    "cohere2moe",
    keys=[
        # An RMS epsilon other than 0 selects RMS norms.
        k.RMS_EPSILON.optional(0.0),
        k.NORM_EPSILON.optional(0.0, use=Use.MINIMAL),
        k.LOGIT_SCALE.mandatory(),
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.EXPERT_SHARED_COUNT.optional(0),
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
        k.gating(k.SIGMOID),
        k.SLIDING_WINDOW,
        *k.sliding_keys(4, dense_first=True),
        *k.WHOLE_HEAD_ROPE,
    ],
    variants=[
        v.DEFAULT_PATTERN,
        v.SLIDING_PERIOD,
        Variant("sigmoid", {k.EXPERT_GATING_FUNC: k.SIGMOID}),
        Variant("unnormalized", {k.EXPERT_WEIGHTS_NORM: False}),
        Variant("derived-widths", {k.EXPERT_FEED_FORWARD_LENGTH: 0, k.EXPERT_SHARED_FEED_FORWARD_LENGTH: None}),
    ],
    mtp=Mtp(),
)
def cohere2moe(model: ModelView) -> Iterator[Slot]:
    has_epsilon = any(model.stored(key) is not None for key in (k.NORM_EPSILON, k.RMS_EPSILON))
    model.require(has_epsilon, k.NORM_EPSILON, "this epsilon or the RMS one")
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
    width = model.expert_ff or model.ff
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        if block.index < model[k.LEADING_DENSE_BLOCK_COUNT] and not block.mtp:
            yield from b.gated_ffn(block)
            continue
        yield from b.experts(block, width, fusable=True)
        if shared := model[k.EXPERT_SHARED_COUNT]:
            yield from b.shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or width * shared)
        yield from b.nextn(block)
