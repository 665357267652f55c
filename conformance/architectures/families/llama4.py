"""Llama 4."""

from collections.abc import Iterator

from .. import ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

_NEEDS_CHUNKS = "the last block is NoPE, with no temperature scale"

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
        *k.sliding_keys(4, when=k.has_window),
        *k.WHOLE_HEAD_ROPE,
    ],
    variants=[
        v.SLIDING_ARRAY,
        Variant("no-chunks", {k.SLIDING_WINDOW: 0}, cannot_run=_NEEDS_CHUNKS),
        Variant("dense", {k.INTERLEAVE_MOE_LAYER_STEP: 0}),
        # Maverick, known by its expert count, does not normalize queries and keys.
        Variant("128-experts", {k.EXPERT_COUNT: 128, k.EXPERT_FEED_FORWARD_LENGTH: 3}),
    ],
)
def llama4(model: ModelView) -> Iterator[Slot]:
    model.lacks_graph(not k.has_window(model), k.SLIDING_WINDOW, _NEEDS_CHUNKS)
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    model.require(k.has_window(model) or model.main_block_count, k.NEXTN_PREDICT_LAYERS, "below block_count")
    step = model[k.INTERLEAVE_MOE_LAYER_STEP]
    yield from b.embeddings(model)
    for block in model.blocks:
        yield b.rope_frequencies(model)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        if step and (block.index + 1) % step == 0:
            yield from b.experts(block)
            yield from b.shared_experts(block, block.expert_ff)
        else:
            yield from b.gated_ffn(block)
