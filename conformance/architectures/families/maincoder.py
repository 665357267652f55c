"""Maincoder and Maion Coder."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture("maincoder", keys=[k.RMS_EPSILON, k.FULL_ROPE])
def maincoder(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        yield from b.qk_norms(block)
        yield from b.gated_ffn(block)


@architecture(
    "maion-coder",
    keys=[*k.SLIDING_EXPERTS, k.FULL_SLIDING_ROPE, k.INTERLEAVE_MOE_LAYER_STEP, k.MOE_LATENT_SIZE.mandatory()],
    variants=[v.PER_LAYER_EXPERTS.but({k.INTERLEAVE_MOE_LAYER_STEP: 1})],
    per_block_experts=True,
    rotates=b.if_sliding,
)
def maion_coder(model: ModelView) -> Iterator[Slot]:
    b.assume_whole_head_rope(model)
    for key in (k.INTERLEAVE_MOE_LAYER_STEP, k.MOE_LATENT_SIZE, k.EXPERT_COUNT):
        model.require(model[key], key, "above 0")
    b.require_window(model, model.block_count)
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block, qk_norm=REQUIRED)
        if (block.index + 1) % model[k.INTERLEAVE_MOE_LAYER_STEP]:
            yield from b.gated_ffn(block)
        else:
            yield from b.latent_experts(block, block[k.EXPERT_FEED_FORWARD_LENGTH])
