"""Hunyuan: dense, with vision, with experts, and V3."""

import math
from collections.abc import Iterator

from ...container.values import float32
from .. import (
    REQUIRED,
    Block,
    ModelView,
    Mtp,
    Slot,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, cycled, sized


def _stretched_base(model: ModelView, base: float) -> float:
    """NTK-aware scaling, rounded at each step as the loader's float32 arithmetic is."""
    alpha, length = model[k.ROPE_SCALING_ALPHA], model.key_length
    if not alpha > 0:
        return base
    exponent = math.inf if length == 2 else float32(length / (length - 2))
    return float32(base * float32(alpha**exponent))


_DENSE_KEYS = (
    k.RMS_EPSILON,
    k.FULL_ROPE,
    # The loader takes a single expert for none.
    k.EXPERT_COUNT.but(meaning=lambda model, count: count if count > 1 else 0),
    k.EXPERT_USED_COUNT.but(meaning=lambda model, used: used if model.experts else (0,) * len(used)),
    k.ROPE_FREQ_BASE.but(meaning=_stretched_base),
    k.ROPE_SCALING_ALPHA.but(spells=k.ROPE_FREQ_BASE.name),
)
_ONE_EXPERT = Variant("one-expert", {k.EXPERT_COUNT: 1, k.EXPERT_USED_COUNT: 1})
# Unlike other models with M-RoPE, this one uses the fourth section.
_FOUR_SECTIONS = Variant("four-sections", {k.ROPE_SECTIONS: (2, 2, 2, 2)})


def _attention(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.attention(block, qk_norm=REQUIRED)


@architecture("hunyuan-dense", keys=[*_DENSE_KEYS, k.OPTIONAL_SECTIONS], variants=[_ONE_EXPERT])
@architecture("hunyuan_vl", keys=[*_DENSE_KEYS, *k.OPTIONAL_MROPE], variants=[_ONE_EXPERT, _FOUR_SECTIONS])
def hunyuan_dense(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _attention(block)
        yield from b.gated_ffn(block)


_EXPERT_KEYS = (
    k.RMS_EPSILON,
    k.FULL_ROPE,
    *k.EXPERTS,
    k.EXPERT_FEED_FORWARD_LENGTH,
    k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
)


@architecture(
    "hunyuan-moe",
    keys=[*_EXPERT_KEYS, k.FEED_FORWARD_LENGTH.but(sample=sized(28, 128))],
    variants=[v.MINIMAL.but({k.FEED_FORWARD_LENGTH: cycled(28, 44)}, name="per-layer")],
)
def hunyuan_moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _attention(block)
        yield from b.experts(block, block.ff)
        yield from b.shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or block[k.FEED_FORWARD_LENGTH])


@architecture(
    "hy_v3",
    keys=[*_EXPERT_KEYS, k.EXPERT_WEIGHTS_SCALE, k.EXPERT_WEIGHTS_NORM, k.gating(k.SIGMOID)],
    variants=[Variant("derived-widths", {k.EXPERT_FEED_FORWARD_LENGTH: 0, k.EXPERT_SHARED_FEED_FORWARD_LENGTH: None})],
    mtp=Mtp(drafts=MAX_BLOCKS),
)
def hy_v3(model: ModelView) -> Iterator[Slot]:
    width = model.expert_ff or model.ff // max(model.experts_used, 1)
    shared = model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or width
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from _attention(block)
        yield from b.routed_if_present(block, width, shared=shared, router_bias="exp_probs_b", fusable=True)
        yield from b.nextn(block)
