"""SmallThinker."""

from collections.abc import Iterator

from .. import Shape, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .dots1 import UNCHECKED_GATING
from .llama4 import DEFAULT_PATTERN, WHOLE_HEAD_ROPE, has_window, sliding_keys


@architecture(
    "smallthinker",
    keys=[
        k.RMS_EPSILON,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH.optional(0, use=Use.MINIMAL),
        UNCHECKED_GATING,
        # The key only switches the window on; its size is fixed.
        k.SLIDING_WINDOW.optional(0, meaning=lambda model, window: 4096 if window else 0),
        *sliding_keys(4, dense_first=True, when=has_window),
        *WHOLE_HEAD_ROPE,
    ],
    variants=[DEFAULT_PATTERN, Variant("sliding-period", {k.SLIDING_WINDOW_PATTERN: 2, k.BLOCK_COUNT: 3})],
)
def smallthinker(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        yield from b.experts(block)
