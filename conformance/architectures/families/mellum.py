"""Mellum."""

from collections.abc import Iterator

from .. import REQUIRED, Mtp, Shape, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from .llama4 import DEFAULT_PATTERN, SLIDING_ARRAY, WHOLE_HEAD_ROPE, has_window, sliding_keys
from .qwen import expert_width


@architecture(
    "mellum",
    keys=[
        k.RMS_EPSILON,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_WEIGHTS_NORM.optional(True, sample=False),
        k.EXPERT_GATING_FUNC.optional(k.SOFTMAX),
        k.SLIDING_WINDOW.optional(0),
        *sliding_keys(4, when=has_window),
        *WHOLE_HEAD_ROPE,
    ],
    variants=[
        SLIDING_ARRAY,
        DEFAULT_PATTERN,
        Variant("derived-widths", {k.EXPERT_FEED_FORWARD_LENGTH: 0}),
        # A period leaves MTP blocks out, and the cache needs a sliding block.
        v.ZERO_MAIN.but({k.SLIDING_WINDOW_PATTERN: (1,)}),
    ],
    mtp=Mtp(),
)
def mellum(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.experts(block, expert_width(block))
        yield from b.nextn(block, embedding=None, head=None, head_norm=REQUIRED)
