"""Llama 4, and the sliding-window keys that it shares with other families."""

from collections.abc import Callable, Iterator
from typing import Any

from .. import RARE, Key, Shape, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled

# For graphs that take every block's head size from block 0, and assert that RoPE turns all of it.
WHOLE_HEAD_ROPE = (k.FULL_ROPE, k.ROPE_DIMENSION_COUNT_SWA.pinned(), *k.SAME_SLIDING_HEADS)
SLIDING_ARRAY = Variant("sliding-array", {k.SLIDING_WINDOW_PATTERN: cycled(0, 1)})
# Enough blocks to show a period of 4.
DEFAULT_PATTERN = v.MINIMAL.but({k.SLIDING_WINDOW: 5, k.BLOCK_COUNT: 5}, name="default-pattern")


def has_window(model: Shape) -> int:
    return model[k.SLIDING_WINDOW]


def sliding_keys(
    period: int, *, dense_first: bool = False, when: Callable[[Shape], object] | None = None
) -> tuple[Key[Any], ...]:
    """The pattern, and a RoPE base for sliding blocks that defaults to that of the others."""
    return (
        k.sliding_period(period, dense_first=dense_first).but(when=when),
        k.ROPE_FREQ_BASE_SWA.optional(lambda model: model[k.ROPE_FREQ_BASE], when=when),
    )


def rope_frequencies(model: Shape) -> Slot:
    """For loaders that know nothing of LongRoPE's two tables."""
    return model.weight("rope_freqs", model.rope_length // 2, need=RARE)


_CHUNK = 8192


@architecture(
    "llama4",
    keys=[
        k.RMS_EPSILON,
        # The graph cannot run without a NoPE block, and the first is the fourth.
        k.BLOCK_COUNT.but(sample=4),
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.INTERLEAVE_MOE_LAYER_STEP,
        # The key only switches chunked attention off; the size of a chunk is fixed.
        k.SLIDING_WINDOW.optional(_CHUNK, meaning=lambda model, window: _CHUNK if window else 0),
        *sliding_keys(4, when=has_window),
        *WHOLE_HEAD_ROPE,
    ],
    variants=[
        SLIDING_ARRAY,
        Variant("no-chunks", {k.SLIDING_WINDOW: 0}, cannot_run="the last block is NoPE, with no temperature scale"),
        Variant("dense", {k.INTERLEAVE_MOE_LAYER_STEP: 0}),
        # Maverick, known by its expert count, does not normalize queries and keys.
        Variant("128-experts", {k.EXPERT_COUNT: 128, k.EXPERT_FEED_FORWARD_LENGTH: 3}),
    ],
)
def llama4(model: Shape) -> Iterator[Slot]:
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    model.require(has_window(model) or model.main_block_count, k.NEXTN_PREDICT_LAYERS, "below block_count")
    step = model[k.INTERLEAVE_MOE_LAYER_STEP]
    yield from b.embeddings(model)
    for block in model.blocks:
        yield rope_frequencies(model)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        if step and (block.index + 1) % step == 0:
            yield from b.experts(block)
            yield from b.shared_experts(block, block.expert_ff)
        else:
            yield from b.gated_ffn(block)
