"""Mistral Large 4: sparse latent attention, in blocks that may skip RoPE or borrow an earlier block's cache."""

from collections.abc import Iterator

from .. import REQUIRED, Block, ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled, u32_array

# The block whose cache each block reads.
KV_SOURCES = u32_array(
    "attention.kv_source_map", (0, 1, 1), lambda model: tuple(range(model.main_block_count)), length="main blocks"
)


def _cache_blocks(model: ModelView) -> list[int]:
    borrowers = {block.index for block in model.blocks if block[KV_SOURCES] != block.index}
    return [index for index in range(model.block_count) if index not in borrowers]


def _require_sources(model: ModelView) -> None:
    sources, rotated = model[KV_SOURCES], model[k.ROPE_PATTERN]
    for index, source in enumerate(sources):
        is_owner = 0 <= source <= index and sources[source] == source
        model.require(is_owner, KV_SOURCES, "for each block, itself or an earlier one with a cache of its own")
        model.require(bool(rotated[source]) == bool(rotated[index]), KV_SOURCES, "sources that agree on RoPE")


def _attention(block: Block) -> Iterator[Slot]:
    model, heads = block.model, block.heads
    rank, key_length, value_length = model[k.KV_LORA_RANK], model[k.KEY_LENGTH_MLA], model[k.VALUE_LENGTH_MLA]
    rotated = model.rope_length if block[k.ROPE_PATTERN] else 0
    yield block.weight("attn_q", block.embd, heads * key_length)
    if block[KV_SOURCES] == block.index:
        yield block.weight("attn_kv_a_mqa", block.embd, rank + rotated)
        yield block.weight("attn_kv_a_norm", rank)
    yield block.weight("attn_k_b", key_length - rotated, rank, heads)
    yield block.weight("attn_v_b", rank, value_length, heads)
    yield block.weight("attn_output", heads * value_length, block.embd)
    yield from b.norms(block, "attn_ssmax", size=heads, bias=REQUIRED)


def _indexer(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "indexer.q_norm", bias=REQUIRED)
    yield from b.indexer(block, inputs=block.embd)
    yield from b.norms(block, "indexer.ssmax", size=block.model[k.INDEXER_HEAD_COUNT], bias=REQUIRED)


@architecture(
    "mistral-large4",
    keys=[
        k.RMS_EPSILON,
        k.NORM_EPSILON,
        k.BLOCK_COUNT.but(sample=3),
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.EXPERT_GATING_FUNC,
        *k.MLA,
        k.Q_LORA_RANK.optional(0, use=Use.ALL_KEYS),
        *k.INDEXER,
        k.INDEXER_TYPES,
        k.ROPE_PATTERN.but(sample=cycled(1, 0, 0, main=True)),
        KV_SOURCES,
        k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
        k.YARN_LOG_MULTIPLIER,
    ],
    variants=[v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1, k.ROPE_PATTERN: 1, KV_SOURCES: 0})],
    cache_blocks=_cache_blocks,
    unread=("*.attn_q.scale", "output.scale"),
    rotates=b.by_pattern,
)
def mistral_large4(model: ModelView) -> Iterator[Slot]:
    b.require_latent_heads(model)
    model.require(any(model[k.INDEXER_TYPES][:1]), k.INDEXER_TYPES, "an indexer in block 0")
    _require_sources(model)
    yield from b.embeddings(model, output=REQUIRED)
    yield model.weight("rope_freqs", model.rope_length // 2)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from _attention(block)
        if block[k.INDEXER_TYPES]:
            yield from _indexer(block)
        yield from b.dense_or_routed(block)
