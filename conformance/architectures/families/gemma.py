"""Gemma, Gemma 2, Gemma 3 and Gemma 3n."""

import math
from collections.abc import Iterator

from .. import (
    REQUIRED,
    Block,
    ModelView,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled, f32_array, u32


@architecture("gemma", keys=[k.RMS_EPSILON], tokenizer="spm")
def gemma(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        yield from b.gated_ffn(block)


# With this many blocks, attention is scaled by each head's share of the embedding, not by the key length.
GEMMA2_27B_BLOCKS, GEMMA3_27B_BLOCKS = 46, 62


def _27b(blocks: int) -> Variant:
    return v.deep("27b", blocks).but({k.KEY_LENGTH: 6, k.VALUE_LENGTH: 6, k.ROPE_FREQ_BASE: 100.0})


@architecture(
    "gemma2",
    keys=[
        k.RMS_EPSILON,
        k.SLIDING_WINDOW.optional(4096),
        *k.sliding_keys(2),
        k.ATTENTION_LOGIT_SOFTCAPPING,
        k.FINAL_LOGIT_SOFTCAPPING,
        *k.SAME_SLIDING_HEADS,
    ],
    variants=[_27b(GEMMA2_27B_BLOCKS)],
    tokenizer="spm",
)
def gemma2(model: ModelView) -> Iterator[Slot]:
    model.require(model.heads or model.main_block_count != GEMMA2_27B_BLOCKS, k.HEAD_COUNT, "above 0")
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block)
        yield from b.gated_ffn(block)


@architecture(
    "gemma3",
    keys=[
        k.RMS_EPSILON,
        k.SLIDING_WINDOW.optional(0),
        k.sliding_period(6).but(when=k.has_window),
        k.ROPE_FREQ_BASE_SWA.but(when=k.has_window),
        k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
        *k.SAME_SLIDING_HEADS,
    ],
    variants=[
        *v.ENCODINGS,
        v.YARN,
        v.SLIDING_ARRAY,
        v.MINIMAL.but({k.SLIDING_WINDOW: 5, k.BLOCK_COUNT: 7}, name="default-pattern"),
        _27b(GEMMA3_27B_BLOCKS),
    ],
    tokenizer="spm",
)
def gemma3(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)


# Gemma 3n's files state these sizes, but the loader has them built in.
_ALTUP_STREAMS = 4
_LAUREL_RANK = 64
_PER_LAYER_EMBD = 256
_BLOCKS_WITH_CACHE = 20
_SPARSE_BLOCKS = 10
# The 95th percentile of the normal distribution.
_SPARSE_CUTOFF = 1.6448533535003662

# The converter writes these too, and the loader does not read them. The defaults are what it has built in.
ACTIVE_STREAM = u32("altup.active_idx", 1, 0, use=Use.ALL_KEYS, unread=True)
# How many standard deviations above its mean the gate opens. Minus infinity in a block that is not sparse.
SPARSITY_CUTOFF = f32_array(
    "activation_sparsity_scale",
    cycled(0.5, 1.0),
    lambda model: tuple(_SPARSE_CUTOFF if index < _SPARSE_BLOCKS else -math.inf for index in range(model.block_count)),
    use=Use.ALL_KEYS,
    unread=True,
)
_UNREAD_KEYS = (
    ACTIVE_STREAM,
    SPARSITY_CUTOFF,
    k.FINAL_LOGIT_SOFTCAPPING.but(use=Use.ALL_KEYS, unread=True),
    k.SHARED_KV_LAYERS.optional(
        lambda model: max(model.block_count - _BLOCKS_WITH_CACHE, 0), use=Use.NAMED, unread=True
    ),
)


def _altup_and_laurel(block: Block) -> Iterator[Slot]:
    yield block.weight("altup_correct_coef", _ALTUP_STREAMS, _ALTUP_STREAMS)
    yield block.weight("altup_correct_scale", block.embd)
    yield block.weight("altup_predict_coef", _ALTUP_STREAMS, _ALTUP_STREAMS**2)
    yield block.weight("altup_router", block.embd, _ALTUP_STREAMS)
    yield block.weight("laurel_l", block.embd, _LAUREL_RANK)
    yield block.weight("laurel_r", _LAUREL_RANK, block.embd)
    yield from b.norms(block, "altup_router_norm", "laurel_post_norm")


@architecture(
    "gemma3n",
    keys=[
        k.RMS_EPSILON,
        k.SLIDING_WINDOW,
        k.sliding_period(5),
        k.ROPE_FREQ_BASE_SWA,
        *k.SAME_SLIDING_HEADS,
        *_UNREAD_KEYS,
    ],
    variants=[
        v.SLIDING_ARRAY,
        Variant("shared-cache", {k.BLOCK_COUNT: 4, k.SHARED_KV_LAYERS: 2}),
        # One whole period of blocks that share a cache. In F16, since the per-layer embedding grows with each.
        # A narrow sparse FFN would leave a single unit open, and so amplify the rounding.
        v.deep("default-pattern", _BLOCKS_WITH_CACHE + 5).but({k.FEED_FORWARD_LENGTH: 200}, tensor_type="F16"),
    ],
    tokenizer="spm",
    cache_blocks=lambda model: range(min(model.block_count, _BLOCKS_WITH_CACHE)),
)
def gemma3n(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for name in ("altup_proj", "altup_unembd_proj"):
        yield model.weight(name, model.embd, model.embd, _ALTUP_STREAMS - 1)
    yield model.weight("per_layer_token_embd", _PER_LAYER_EMBD * model.main_block_count, model.vocab)
    yield model.weight("per_layer_model_proj", model.embd, _PER_LAYER_EMBD * model.main_block_count)
    yield model.weight("per_layer_proj_norm", _PER_LAYER_EMBD)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS, "post_norm")
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)
        yield block.weight("inp_gate", block.embd, _PER_LAYER_EMBD)
        yield block.weight("proj", _PER_LAYER_EMBD, block.embd)
        yield from _altup_and_laurel(block)
