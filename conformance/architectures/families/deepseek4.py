"""DeepSeek V4 and V4.1: a sliding window beside compressed keys, on several residual streams."""

from collections.abc import Iterator
from itertools import pairwise

from ...container.values import ValueType
from .. import (
    ANY_WEIGHTS,
    RARE,
    REQUIRED,
    Block,
    Indices,
    Key,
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
from ..key import Form, Ints, f32, i32, list_of, sized, u32, u32_array
from ..storage import Types

OUTPUT_GROUPS = u32("attention.output_group_count", 2)
_OUTPUT_RANK = u32("attention.output_lora_rank", sized(26, 160))
_HASH_BLOCKS = u32("hash_layer_count", 1)
COMPRESSED_ROPE_BASE = f32("attention.compress_rope_freq_base", 160.0)
# How many tokens make one compressed key; 0 in a block that has only the window.
RATIOS = u32_array("attention.compress_ratios", None, form=Form.PADDED)

_KEYS = (
    k.RMS_EPSILON,
    k.HEAD_COUNT_KV.but(sample=1, use=Use.MINIMAL),
    k.ROPE_DIMENSION_COUNT.but(use=Use.PLAIN),
    k.Q_LORA_RANK,
    k.SLIDING_WINDOW,
    *k.EXPERTS,
    k.EXPERT_FEED_FORWARD_LENGTH,
    k.EXPERT_SHARED_COUNT,
    k.EXPERT_WEIGHTS_SCALE.mandatory(),
    k.EXPERT_WEIGHTS_NORM.mandatory(),
    k.EXPERT_GATING_FUNC.but(sample=k.SQRT_SOFTPLUS, choices=(k.SQRT_SOFTPLUS,)),
    k.SWIGLU_CLAMP_EXP.mandatory(),
    k.INHERITED_SHARED_CLAMP,
    *k.INDEXER,
    OUTPUT_GROUPS,
    _OUTPUT_RANK,
    COMPRESSED_ROPE_BASE,
    k.HYPER_CONNECTION_COUNT,
    k.HYPER_CONNECTION_EPSILON,
    k.HYPER_CONNECTION_SINKHORN_ITERATIONS,
    _HASH_BLOCKS,
)
_CAST_IF_QUANTIZED = Types(ANY_WEIGHTS.names - {"F16", "BF16"}, "F32 or a quantized type")
# The window is of no use to a caller who wants to roll the cache back, so the getter hides it.
_GETTERS = {"n_swa": lambda model: 0}


def _head_length(model: ModelView) -> int:
    """Every block slides."""
    return model[k.KEY_LENGTH_SWA]


def assume_sliding_heads(model: ModelView, *, square: bool = True) -> None:
    """Every block slides, though no pattern says so. V4.1's graph has no use for the value length."""
    head, value = _head_length(model), k.VALUE_LENGTH_SWA if model.stored(k.VALUE_LENGTH_SWA) else k.VALUE_LENGTH
    if square:
        model.assume(model[k.VALUE_LENGTH_SWA] == head, value, f"the key length, {head}")
    if model.stored(k.ROPE_DIMENSION_COUNT_SWA):
        b.assume_rope_length(model, k.ROPE_DIMENSION_COUNT_SWA, head)


def _require_sizes(model: ModelView) -> None:
    ratios = model.stored(RATIOS)
    is_whole = model[RATIOS] and ratios and len(ratios.data) >= model.block_count
    model.require(is_whole, RATIOS, f"at least {model.block_count} entries")
    model.require(model[OUTPUT_GROUPS], OUTPUT_GROUPS, "above 0")


def _block(block: Block, *, hashed: bool = False) -> Iterator[Slot]:
    """All but the compressor and the indexer. A `hashed` block picks its experts by token id."""
    model, head = block.model, _head_length(block.model)
    q_rank, groups, output_rank = model[k.Q_LORA_RANK], model[OUTPUT_GROUPS], model[_OUTPUT_RANK]
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.hyper_connections(block)
    yield block.weight("attn_sinks", block.heads)
    yield block.weight("attn_q_a", block.embd, q_rank)
    yield block.weight("attn_q_a_norm", q_rank)
    yield block.weight("attn_q_b", q_rank, block.heads * head)
    yield block.weight("attn_kv", block.embd, head)
    yield block.weight("attn_kv_a_norm", head)
    yield block.weight("attn_output_a", block.heads * head // groups, groups * output_rank, any_shape=True)
    yield block.weight("attn_output_b", groups * output_rank, block.embd)
    yield from b.experts(block, router_bias=None if hashed else REQUIRED)
    if hashed:
        yield block.weight("ffn_gate_tid2eid", model.experts_used, model.vocab, fill=Indices(model.experts))
    yield block.bias("exp_probs_b_vl", model.experts, need=RARE, only_for="images")
    yield from b.shared_experts(block, block.expert_ff * model[k.EXPERT_SHARED_COUNT])


def _indexer_query(block: Block) -> Iterator[Slot]:
    model, heads = block.model, block.model[k.INDEXER_HEAD_COUNT]
    yield block.weight("indexer.proj", block.embd, heads)
    yield block.weight("indexer.attn_q_b", model[k.Q_LORA_RANK], heads * model[k.INDEXER_KEY_LENGTH])


def _compressor(block: Block, name: str, length: int) -> Iterator[Slot]:
    ratio = block[RATIOS]
    # Groups of four overlap, so each token is projected twice.
    width = 2 * length if ratio == 4 else length
    yield block.weight(f"{name}_compressor_kv", block.embd, width)
    yield block.weight(f"{name}_compressor_gate", block.embd, width)
    yield block.weight(f"{name}_compressor_ape", width, ratio)
    yield block.weight(f"{name}_compressor_norm", length)


def _mtp_blocks(model: ModelView, count: int) -> int:
    """Declared MTP blocks count as main ones unless the first has its projection."""
    if not 0 < count <= model.block_count:
        return count
    return count if model.chooses("mtp-block", f"blk.{model.block_count - count}.nextn.eh_proj.weight") else 0


# The block counts are stated, since the shared sample asks for the MTP count, which here depends on the block count.
_WITH_MTP = (
    *(each.but({k.BLOCK_COUNT: 4}) for each in (v.MTP, v.MTP_MINIMAL, v.MTP_ALL_TENSORS, v.MTP_ONLY)),
    v.MTP_TWO_BLOCKS.but({k.BLOCK_COUNT: 5}),
    v.ZERO_MAIN.but({_HASH_BLOCKS: 0}),
)


def _ratios(model: ModelView) -> Ints:
    return tuple(0 if block.mtp else (0, 4, 128)[block.index % 3] for block in model.all_blocks)


@architecture(
    "deepseek4",
    keys=[
        *_KEYS,
        k.BLOCK_COUNT.but(sample=3),
        k.NEXTN_PREDICT_LAYERS.but(meaning=_mtp_blocks),
        k.STREAMS_OUT,
        RATIOS.but(sample=_ratios),
    ],
    variants=[
        *(each.but(layouts=("mtp-block",)) for each in _WITH_MTP),
        # The only trunk-only form that loads: `block_count` leaves the MTP block out, and its count stays.
        Variant("ignored-mtp-count", {k.NEXTN_PREDICT_LAYERS: 1}),
    ],
    mtp=Mtp(mtp_probe=None),
    getters=_GETTERS,
    unread=("*head.scale", "output.scale"),
)
def deepseek4(model: ModelView) -> Iterator[Slot]:
    _require_sizes(model)
    model.require(set(model[RATIOS]) <= {0, 4, 128}, RATIOS, "0, 4 or 128 for each block")
    assume_sliding_heads(model)
    blocks = model.all_blocks
    yield from b.embeddings(model, output=REQUIRED)
    yield from b.hyper_connection_head(model)
    for block in blocks:
        yield from _block(block, hashed=block.index < model[_HASH_BLOCKS])
        if block[RATIOS]:
            yield from _compressor(block, "attn", _head_length(model))
        if block[RATIOS] == 4:
            yield from _indexer_query(block)
            yield from _compressor(block, "indexer", model[k.INDEXER_KEY_LENGTH])
        yield from b.nextn(block)


def _sources(name: str, sample: Ints) -> Key[Ints]:
    return list_of(ValueType.U32, name, sample, meaning=lambda model, blocks: tuple(sorted(set(blocks))))


def _has_candidates(model: ModelView) -> bool:
    return model[CANDIDATE_SOURCE] >= 0


# A compressing block takes its keys, and its selection among them, from the last source at or before it.
KV_SOURCES = _sources("attention.kv_source_layers", (1, 2))
INDEX_SOURCES = _sources("attention.indexer.source_layers", (1, 2, 3))
CANDIDATE_SOURCE = i32("attention.indexer.candidate_source_layer", 2, -1, meaning=lambda model, at: max(at, -1))
# The candidates always outnumber the indexer's picks, which would otherwise tie at minus infinity.
CANDIDATE_COUNT = u32("attention.indexer.candidate_top_k_blocks", 3, when=_has_candidates)
CANDIDATE_SIZE = u32("attention.indexer.candidate_block_size", 4, when=_has_candidates)
PAD_TOKEN = u32("engram.pad_token_id", 7, when=k.has_ngrams)
TOKEN_MAP = list_of(
    ValueType.I32,
    "engram.token_map",
    lambda model: tuple(token // 2 for token in range(model.vocab)),
    when=k.has_ngrams,
)


def _require_sources(model: ModelView) -> None:
    ratios = model[RATIOS]
    model.require(max(ratios) <= 2, RATIOS, "0, 1 or 2 for each block")
    for key in (KV_SOURCES, INDEX_SOURCES):
        model.require(all(0 <= at < len(ratios) and ratios[at] for at in model[key]), key, "blocks that compress")
        for index, ratio in enumerate(ratios):
            source = max((at for at in model[key] if at <= index), default=None)
            matches = source is not None and ratios[source] == ratio
            model.require(matches or not ratio, key, f"a source of ratio {ratio} for block {index}")
    model.require(set(model[KV_SOURCES]) <= set(model[INDEX_SOURCES]), INDEX_SOURCES, "every KV source")
    if _has_candidates(model):
        source = model[CANDIDATE_SOURCE]
        model.require(source in model[INDEX_SOURCES], CANDIDATE_SOURCE, "one of the indexer's sources")
        later = {ratios[at] for at in model[INDEX_SOURCES] if at >= source}
        model.require(len(later) == 1, CANDIDATE_SOURCE, "a block with the ratio of all later sources")
        for size in (CANDIDATE_COUNT, CANDIDATE_SIZE):
            model.require(model[size], size, "above 0")


def _require_engram(model: ModelView) -> None:
    bounded = (-1, *model[k.NGRAM_LAYERS], model.main_block_count)
    model.require(all(low < high for low, high in pairwise(bounded)), k.NGRAM_LAYERS, "blocks in rising order")
    b.require_ngram_hash(model, smallest_head=2)
    model.require(model[PAD_TOKEN] < len(model[TOKEN_MAP]), PAD_TOKEN, "an index into the token map")


@architecture(
    "deepseek41",
    keys=[
        *_KEYS,
        k.BLOCK_COUNT.but(sample=4),
        # As in V4, but no block may have the projection.
        k.NEXTN_PREDICT_LAYERS.but(meaning=lambda model, count: count if count > model.block_count else 0),
        k.EMBEDDING_LENGTH_OUT.but(inert=True, meaning=lambda model, length: model.embd),
        RATIOS.but(sample=(0, 2, 1, 1)),
        *(KV_SOURCES, INDEX_SOURCES, CANDIDATE_SOURCE, CANDIDATE_COUNT, CANDIDATE_SIZE),
        *k.NGRAMS,
        k.NGRAM_LAYERS.but(sample=(1, 3)),
        *(PAD_TOKEN, TOKEN_MAP),
    ],
    variants=[
        Variant("shared-selection", {INDEX_SOURCES: (1, 2)}),
        Variant("uncompressed", {RATIOS: 0, KV_SOURCES: (), INDEX_SOURCES: (), CANDIDATE_SOURCE: None}),
        Variant("ignored-mtp-count", {k.NEXTN_PREDICT_LAYERS: 1}),
    ],
    getters=_GETTERS,
    unread=("output.scale",),
)
def deepseek41(model: ModelView) -> Iterator[Slot]:
    _require_sizes(model)
    _require_sources(model)
    assume_sliding_heads(model, square=False)
    model.require(model[k.INDEXER_TOP_K], k.INDEXER_TOP_K, "above 0")
    head, index_length, streams = _head_length(model), model[k.INDEXER_KEY_LENGTH], model[k.HYPER_CONNECTION_COUNT]
    yield from b.embeddings(model, output=REQUIRED)
    if k.has_ngrams(model):
        _require_engram(model)
        yield b.ngram_table(model)
    for block in model.blocks:
        yield from _block(block)
        if block.index in model[KV_SOURCES]:
            yield block.weight("attn_compressor_kv", block.embd, head)
            yield block.weight("attn_compressor_norm", head)
            if block[RATIOS] > 1:
                yield block.weight("attn_compressor_gate", block.embd, head)
            yield block.weight("indexer.attn_k", head, index_length)
            yield block.weight("indexer.k_norm", index_length)
        if block.index in model[INDEX_SOURCES]:
            yield from _indexer_query(block)
        if block.index in model[k.NGRAM_LAYERS]:
            yield block.weight(
                "engram_kv", k.ngram_heads(model) * model[k.NGRAM_HEAD_LENGTH], (streams + 1) * block.embd
            )
            yield block.weight("engram_gate", block.embd, streams, takes=_CAST_IF_QUANTIZED)
