"""EXAONE 4 and EXAONE MoE."""

from collections.abc import Iterator
from typing import Any

from .. import OPTIONAL, REQUIRED, UNUSED_MTP, Block, Key, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# Only the 32B model has sliding blocks, and the loader knows it by its depth.
_BLOCKS_OF_32B = 64
_NARROW_32B: dict[Key[Any], int] = {k.BLOCK_COUNT: _BLOCKS_OF_32B, k.EMBEDDING_LENGTH: 16, k.FEED_FORWARD_LENGTH: 24}


def _is_32b(model: ModelView) -> bool:
    return model.main_block_count == _BLOCKS_OF_32B


def _dense_block(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "post_attention_norm", "post_ffw_norm")
    yield from b.qkv(block)
    yield block.weight("attn_output", block.embd, block.embd)
    yield from b.qk_norms(block)
    yield from b.gated_ffn(block)
    yield from b.nextn(block, embedding=None, head=None)


@architecture(
    "exaone4",
    keys=[
        k.RMS_EPSILON,
        k.SLIDING_WINDOW.optional(lambda model: 4096 if _is_32b(model) else 0),
        *k.sliding_keys(4, when=_is_32b),
        *k.HEADS_FILL_EMBEDDING,
        k.FULL_ROPE,
    ],
    variants=[Variant("sliding", _NARROW_32B), v.MINIMAL.but(_NARROW_32B, name="default-pattern")],
    mtp=UNUSED_MTP,
)
def exaone4(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    if model.blocks:
        yield b.rope_frequencies(model)
    for block in model.all_blocks:
        yield from b.skipping_mtp(_dense_block(block))


def _routed_block(block: Block) -> Iterator[Slot]:
    model = block.model
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.qkv(block, v=block.kv_heads * block.key_length)
    yield block.weight("attn_output", block.heads * block.key_length, block.embd)
    yield from b.qk_norms(block)
    if block.mtp or block.index < model[k.LEADING_DENSE_BLOCK_COUNT]:
        yield from b.gated_ffn(block)
    else:
        model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
        yield from b.experts(block, router_bias=OPTIONAL)
        yield from b.shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or block.expert_ff)
    yield from b.nextn(block)


@architecture(
    "exaone-moe",
    keys=[
        k.RMS_EPSILON,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.EXPERT_SHARED_COUNT.optional(0),
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
        k.EXPERT_GATING_FUNC,
        k.SLIDING_WINDOW,
        *k.sliding_keys(4),
        *k.WHOLE_HEAD_ROPE,
    ],
    variants=[v.SLIDING_ARRAY, v.DEFAULT_PATTERN],
    mtp=UNUSED_MTP,
)
def exaone_moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    # The loader counts this tensor again for each MTP block, and then finds the file one short.
    has_mtp = model.main_block_count < model.block_count
    model.require(
        not (has_mtp and model.has("rope_freqs.weight")), k.NEXTN_PREDICT_LAYERS, "0, beside rope_freqs.weight"
    )
    if not has_mtp:
        yield b.rope_frequencies(model)
    for block in model.all_blocks:
        yield from b.skipping_mtp(_routed_block(block))
