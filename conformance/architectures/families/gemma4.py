"""Gemma 4, and the assistant that drafts for it."""

from collections.abc import Iterator

from .. import (
    ANY_TYPE,
    OPTIONAL,
    RARE,
    REQUIRED,
    Block,
    MainModel,
    ModelView,
    Mtp,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS

_KEYS = (
    k.RMS_EPSILON,
    k.SLIDING_WINDOW,
    k.SLIDING_WINDOW_PATTERN,
    k.ROPE_FREQ_BASE_SWA,
    k.KEY_LENGTH_SWA.mandatory(),
    k.VALUE_LENGTH_SWA.mandatory(),
)


def _cache_blocks(model: ModelView) -> range:
    """The last `shared_kv_layers` blocks reuse the cache of earlier ones."""
    return range(model.block_count - model[k.SHARED_KV_LAYERS])


def _assume_shared_heads(model: ModelView) -> None:
    """A block without a cache reads that of the last block of its kind."""
    owners = model.blocks[: len(_cache_blocks(model))]
    cached = {block.sliding: block.kv_heads for block in owners}
    for block in model.blocks[len(owners) :]:
        heads = cached.get(block.sliding, block.kv_heads)
        model.assume(block.kv_heads == heads, k.HEAD_COUNT_KV, f"{heads} in block {block.index}, which shares a cache")


def _rope_factors(block: Block) -> Iterator[Slot]:
    if not block.sliding:
        yield block.model.weight("rope_freqs", block.key_length // 2)


def _attention(block: Block) -> Iterator[Slot]:
    embd, queries = block.embd, block.heads * block.key_length
    keys, values = block.kv_heads * block.key_length, block.kv_heads * block.value_length
    own_cache = REQUIRED if block.index in _cache_blocks(block.model) else RARE
    takes = ANY_TYPE if own_cache is RARE else None
    fusion = b.qkv_fusion(queries, keys, values)
    if block.chooses("fused-qkv", "attn_qkv.weight"):
        yield block.weight("attn_qkv", embd, queries + keys + values, fusion=fusion)
    else:
        yield block.weight("attn_q", embd, queries, fusion=fusion)
        yield block.weight("attn_k", embd, keys, need=own_cache, fusion=fusion, takes=takes)
        # Without it, the keys serve as values.
        yield block.weight(
            "attn_v",
            embd,
            values,
            need=max(own_cache, OPTIONAL),
            fusion=fusion,
            takes=takes,
            uneven=not block.sliding,
        )
    yield block.weight("attn_output", queries, embd)
    yield block.weight("attn_q_norm", block.key_length)
    yield block.weight("attn_k_norm", block.key_length, need=own_cache, takes=takes)


@architecture(
    "gemma4",
    keys=[
        *_KEYS,
        k.BLOCK_COUNT.but(sample=3),
        k.SHARED_KV_LAYERS,
        k.EMBEDDING_LENGTH_PER_LAYER,
        k.FINAL_LOGIT_SOFTCAPPING,
        k.EXPERT_FEED_FORWARD_LENGTH.optional(0, use=Use.ALL_KEYS),
    ],
    variants=[
        *v.ENCODINGS,
        v.YARN,
        v.PER_LAYER,
        v.MOE.but({k.EXPERT_FEED_FORWARD_LENGTH: 20, k.EMBEDDING_LENGTH_PER_LAYER: 0}, layouts=("moe",)),
    ],
    per_block=True,
    tokenizer="gemma4",
    cache_blocks=_cache_blocks,
)
def gemma4(model: ModelView) -> Iterator[Slot]:
    b.require_square_sliding_heads(model)
    model.require(len(_cache_blocks(model)) >= 2, k.SHARED_KV_LAYERS, "at least 2 blocks left with their own cache")
    _assume_shared_heads(model)
    yield from b.embeddings(model)
    if extra := model[k.EMBEDDING_LENGTH_PER_LAYER]:
        yield model.weight("per_layer_token_embd", extra * model.main_block_count, model.vocab)
        yield model.weight("per_layer_model_proj", model.embd, extra * model.main_block_count)
        yield model.weight("per_layer_proj_norm", extra)
    for block in model.blocks:
        yield from _rope_factors(block)
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from _attention(block)
        yield from b.gated_ffn(block)
        yield block.weight("layer_output_scale", 1, need=OPTIONAL)
        if block.chooses("moe", "ffn_gate_inp.weight"):
            yield from b.experts(block, model.expert_ff, fusable=True)
            yield block.tensor("ffn_gate_inp.scale", block.embd)
            yield from b.norms(block, "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        if extra:
            yield block.weight("inp_gate", block.embd, extra)
            yield block.weight("proj", extra, block.embd)
            yield block.weight("post_norm", block.embd)


def _backbone(assistant: ModelView) -> Variant:
    """A gemma4 whose last two blocks, one sliding and one not, hold the caches that the assistant reads."""
    kv_heads = {block.sliding: block.kv_heads for block in assistant.all_blocks}
    shared = (k.KEY_LENGTH, k.VALUE_LENGTH, k.KEY_LENGTH_SWA, k.VALUE_LENGTH_SWA, k.SLIDING_WINDOW)
    return Variant(
        "main-model",
        {
            **{key: assistant[key] for key in shared},
            k.BLOCK_COUNT: 2,
            k.SHARED_KV_LAYERS: 0,
            k.EMBEDDING_LENGTH: assistant.embd_out,
            k.HEAD_COUNT_KV: (kv_heads.get(True, 1), kv_heads.get(False, 1)),
        },
        wide=assistant.wide,
    )


@architecture(
    "gemma4-assistant",
    keys=[
        *_KEYS,
        k.NEXTN_PREDICT_LAYERS.but(sample=lambda model: model.block_count, use=Use.MINIMAL),
        k.EMBEDDING_LENGTH_OUT.but(use=Use.MINIMAL),
        k.SHARED_KV_LAYERS.but(sample=2, inert=True),
    ],
    variants=[*v.ENCODINGS, v.YARN, v.PER_LAYER, Variant("zero-main")],
    without=dict.fromkeys(("mtp", "mtp-2", "mtp-minimal", "mtp-all-tensors"), "every block is an MTP block"),
    per_block=True,
    mtp=Mtp(trunk_probe=None, mtp_probe=None, skippable=False, drafts=MAX_BLOCKS),
    tokenizer="gemma4",
    drafts_for=MainModel("gemma4", _backbone),
)
def gemma4_assistant(model: ModelView) -> Iterator[Slot]:
    b.require_square_sliding_heads(model)
    model.require(model.embd_out != model.embd, k.EMBEDDING_LENGTH_OUT, "the embedding length of the main model")
    model.require(model[k.NEXTN_PREDICT_LAYERS], k.NEXTN_PREDICT_LAYERS, "the number of blocks")
    model.assume(not model.main_block_count, k.BLOCK_COUNT, "nextn_predict_layers, since every block drafts")
    model.assume(model[k.SLIDING_WINDOW] > 1, k.SLIDING_WINDOW, "above 1, to reach the main model's last token")
    yield from b.embeddings(model, output=None)
    yield model.weight("nextn.pre_projection", 2 * model.embd_out, model.embd)
    yield model.weight("nextn.post_projection", model.embd, model.embd_out)
    yield model.weight("masked_embd_centroids", 1, need=RARE, loaded=False)
    yield model.tensor("masked_embd_ordering", 1, need=RARE, loaded=False)
    for block in model.all_blocks[: model[k.NEXTN_PREDICT_LAYERS]]:
        queries = block.heads * block.key_length
        yield from _rope_factors(block)
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield block.weight("attn_q", block.embd, queries)
        yield block.weight("attn_q_norm", block.key_length)
        yield block.weight("attn_output", queries, block.embd)
        yield from b.gated_ffn(block)
        yield block.weight("layer_output_scale", 1)
