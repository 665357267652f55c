"""MiniMax M2 and M3."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import sized, u32

_KEYS = (k.RMS_EPSILON, k.ROPE_DIMENSION_COUNT.but(use=Use.PLAIN))
INDEXER_BLOCK_SIZE = u32("attention.indexer.block_size", 4)
LOCAL_BLOCKS = u32("attention.indexer.local_blocks", 1)


@architecture(
    "minimax-m2",
    keys=[
        *_KEYS,
        *k.EXPERTS,
        k.FEED_FORWARD_LENGTH.but(sample=sized(28, 128)),
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.UNCHECKED_GATING,
    ],
)
def minimax_m2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length)
        yield block.weight("attn_q_norm", block.heads * block.key_length)
        yield block.weight("attn_k_norm", block.kv_heads * block.key_length)
        yield from b.experts(block, block.ff, router_bias=REQUIRED)


def _routed_blocks(model: ModelView) -> tuple[int, ...]:
    return tuple(int(block.index >= model[k.LEADING_DENSE_BLOCK_COUNT]) for block in model.blocks)


@architecture(
    "minimax-m3",
    keys=[
        *_KEYS,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.EXPERT_GATING_FUNC,
        # The graph wants one indexer head for each KV head.
        k.INDEXER_HEAD_COUNT.but(sample=lambda model: model.kv_heads),
        k.INDEXER_KEY_LENGTH,
        k.INDEXER_TOP_K.but(sample=3),
        INDEXER_BLOCK_SIZE,
        LOCAL_BLOCKS,
        k.INDEXER_TYPES.optional(_routed_blocks),
    ],
    variants=[v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1}), Variant("default-pattern", {k.INDEXER_TYPES: None})],
)
def minimax_m3(model: ModelView) -> Iterator[Slot]:
    model.require(model[INDEXER_BLOCK_SIZE], INDEXER_BLOCK_SIZE, "above 0")
    heads, length = model[k.INDEXER_HEAD_COUNT], model[k.INDEXER_KEY_LENGTH]
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.dense_or_routed(block, router_bias=REQUIRED)
        if block[k.INDEXER_TYPES]:
            yield block.weight("indexer.q_proj", block.embd, heads * length)
            yield block.weight("indexer.k_proj", block.embd, length)
            yield from b.norms(block, "indexer.q_norm", "indexer.k_norm", size=length)
