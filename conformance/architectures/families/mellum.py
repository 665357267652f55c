"""Mellum."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Mtp, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture(
    "mellum",
    keys=[
        k.RMS_EPSILON,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_WEIGHTS_NORM.optional(True, sample=False),
        k.EXPERT_GATING_FUNC.optional(k.SOFTMAX),
        k.SLIDING_WINDOW.optional(0),
        *k.sliding_keys(4, when=k.has_window),
        *k.WHOLE_HEAD_ROPE,
    ],
    variants=[
        v.SLIDING_ARRAY,
        v.DEFAULT_PATTERN,
        Variant("derived-widths", {k.EXPERT_FEED_FORWARD_LENGTH: 0}),
        # A period leaves MTP blocks out, and the cache needs a sliding block.
        v.ZERO_MAIN.but({k.SLIDING_WINDOW_PATTERN: (1,)}),
    ],
    mtp=Mtp(),
)
def mellum(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.experts(block, b.expert_width(block))
        yield from b.nextn(block, embedding=None, head=None, head_norm=REQUIRED)
