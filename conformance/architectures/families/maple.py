"""Mixtures of experts that mix sliding-window and full attention: Maple, Flint, Beam and Kolibri 1."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled

_SHARED_WIDTH = k.EXPERT_SHARED_FEED_FORWARD_LENGTH.mandatory()


@architecture(
    "maple",
    keys=[*k.SLIDING_EXPERTS, k.INHERITED_SLIDING_BASE, k.SWIGLU_CLAMP_EXP.mandatory()],
    variants=[Variant("per-layer", {k.SWIGLU_CLAMP_EXP: cycled(0.75, 1.5)}), v.INHERITED_ROPE],
    rotates=b.if_sliding,
)
def maple(model: ModelView) -> Iterator[Slot]:
    model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.key_length)
        yield from b.qk_norms(block)
        yield from b.experts(block)


@architecture(
    "flint",
    keys=[
        *k.SLIDING_EXPERTS,
        k.ROPE_ARRAY,
        k.FULL_SLIDING_ROPE,
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.EXPERT_SHARED_COUNT,
        _SHARED_WIDTH,
        k.EXPERT_WEIGHTS_SCALE,
        k.EXPERT_WEIGHTS_NORM.mandatory(),
        k.EXPERT_GATING_FUNC,
    ],
    variants=v.ROPE_ARRAYS,
    rotates=b.by_pattern,
)
def flint(model: ModelView) -> Iterator[Slot]:
    b.assume_some_rope(model)
    b.assume_whole_head_rope(model)
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, qk_norm=REQUIRED)
        yield block.weight("attn_sinks", block.heads)
        if block.index < model[k.LEADING_DENSE_BLOCK_COUNT]:
            yield from b.gated_ffn(block)
            continue
        model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
        yield from b.experts(block, router_bias=OPTIONAL)
        yield from b.shared_experts(block, model[_SHARED_WIDTH])


@architecture(
    "beam",
    keys=[
        *k.SLIDING_EXPERTS,
        k.INHERITED_SLIDING_BASE,
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.gating(k.SIGMOID),
        k.EXPERT_WEIGHTS_SCALE.mandatory(),
        k.EXPERT_WEIGHTS_NORM.mandatory(),
        k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
        k.TEMPERATURE_SCALE.optional(0.1),
        k.TEMPERATURE_LENGTH.optional(2048),
    ],
    variants=[v.PER_LAYER_EXPERTS, v.INHERITED_ROPE],
    rotates=b.if_sliding,
)
def beam(model: ModelView) -> Iterator[Slot]:
    dense, blocks = k.LEADING_DENSE_BLOCK_COUNT, model.main_block_count
    model.require(model[dense] <= blocks, dense, f"at most {blocks}")
    b.require_window(model, model.block_count)
    b.require_sliding_block(model)
    model.require(model[k.TEMPERATURE_SCALE], k.TEMPERATURE_SCALE, "not 0")
    model.require(model[k.TEMPERATURE_LENGTH], k.TEMPERATURE_LENGTH, "above 0")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block, qk_norm=REQUIRED)
        yield block.weight("attn_gate", block.embd, block.heads * block.key_length)
        yield block.bias("attn_gate", block.heads)
        yield from b.dense_or_routed(block, block[k.EXPERT_FEED_FORWARD_LENGTH], router_bias=REQUIRED, shared=0)


@architecture(
    "kolibri1",
    keys=[
        *k.SLIDING_EXPERTS,
        k.EXPERT_SHARED_COUNT.but(sample=1, choices=(1,)),
        _SHARED_WIDTH,
        k.EXPERT_WEIGHTS_NORM.mandatory(),
        k.EXPERT_GATING_FUNC,
    ],
    variants=[v.INHERITED_ROPE],
    rotates=b.if_sliding,
)
def kolibri1(model: ModelView) -> Iterator[Slot]:
    for key in (k.SLIDING_WINDOW, _SHARED_WIDTH):
        model.require(model[key], key, "above 0")
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.experts(block, router_bias=REQUIRED)
        yield from b.shared_experts(block, model[_SHARED_WIDTH])
