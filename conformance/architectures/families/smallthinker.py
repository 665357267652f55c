"""SmallThinker."""

from collections.abc import Iterator

from .. import ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture(
    "smallthinker",
    keys=[
        k.RMS_EPSILON,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH.optional(0, use=Use.MINIMAL),
        k.UNCHECKED_GATING,
        # The key only switches the window on; its size is fixed.
        k.SLIDING_WINDOW.optional(0, meaning=lambda model, window: 4096 if window else 0),
        *k.sliding_keys(4, dense_first=True, when=k.has_window),
        *k.WHOLE_HEAD_ROPE,
    ],
    variants=[v.DEFAULT_PATTERN, v.SLIDING_PERIOD],
)
def smallthinker(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        yield from b.experts(block)
