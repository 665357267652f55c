"""Qwen3-Next and Qwen 4: gated delta net and gated attention, with experts in every block."""

from collections.abc import Callable, Iterator

from .. import (
    ANY_FLOAT,
    OPTIONAL,
    RARE,
    TOLERATED,
    UNCHECKED,
    Block,
    Key,
    ModelView,
    Mtp,
    Namespace,
    Slot,
    Use,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..inventory import absent_parts
from ..key import Ints, sized, u32, u32_array

_KEYS = (
    k.RMS_EPSILON,
    *k.DELTA_NET,
    k.ROPE_DIMENSION_COUNT.but(use=Use.PLAIN),
    *k.EXPERTS,
    k.OPTIONAL_EXPERT_WIDTH,
    k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
)
_DEFAULT_PATTERN = v.MINIMAL.but({k.BLOCK_COUNT: 4, k.FULL_ATTENTION_INTERVAL: None}, name="default-pattern")


def _experts(block: Block, dense_width: int) -> Iterator[Slot]:
    yield from b.experts(block, b.expert_width(block), fusable=True)
    yield from b.gated_shared_experts(block, block.model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or dense_width)


def _interleaved_delta_net(block: Block) -> Iterator[Slot]:
    """Beta and alpha are one tensor. In old files, so are QKV and the gate."""
    is_old = block.chooses("fused-delta-net", "ssm_in.weight")
    qkv, gate, beta, _alpha, *rest = b.delta_net(block, projections=TOLERATED if is_old else UNCHECKED)
    if is_old:
        yield block.weight("ssm_in", block.embd, qkv.shape[1] + gate.shape[1], need=OPTIONAL)
    # Where a file has both forms, the graph takes the new one.
    if block.has(qkv.local_name):
        gate = gate.but(need=UNCHECKED)
    yield from (qkv, gate, block.weight("ssm_ba", block.embd, 2 * beta.shape[1]), *rest)


@architecture(
    "qwen3next",
    keys=_KEYS,
    variants=[
        v.RECURRENT_ARRAY,
        v.HADAMARD,
        _DEFAULT_PATTERN,
        v.PER_LAYER.but({k.HEAD_COUNT_KV: 2, k.EXPERT_SHARED_FEED_FORWARD_LENGTH: None}),
    ],
    mtp=Mtp(),
)
def qwen3next(model: ModelView) -> Iterator[Slot]:
    model.require(model[k.FULL_ATTENTION_INTERVAL] or not model.blocks, k.FULL_ATTENTION_INTERVAL, "above 0")
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from _interleaved_delta_net(block) if block[k.RECURRENT_LAYERS] else b.gated_attention(block)
        yield from _experts(block, block[k.FEED_FORWARD_LENGTH])
        yield from b.nextn(block)


def _first_recurrent_block(model: ModelView) -> Ints | None:
    return next(((block.index,) for block in model.blocks if block[k.RECURRENT_LAYERS]), None)


def _cut(key: Key[Ints], used: Callable[[ModelView], int], most: int) -> Key[Ints]:
    """A list of up to `most` items, of which the loader uses the first ones."""

    def meaning(model: ModelView, items: Ints) -> Ints:
        model.require(len(items) <= most, key, f"at most {most} entries")
        return items[: used(model)]

    return key.but(meaning=meaning)


MIXER_RANK = u32("hyper_connection.low_rank", sized(14, 32))
HASH_EOS = u32("ple.eos_token_id", 79, when=k.has_ngrams)
_HASH_KERNEL = u32("ple.conv_kernel", 2, when=k.has_ngrams)
# How many tokens the indexer pools into one key; 0 in a block that attends to all.
POOLS = u32_array(
    "attention.compress_ratios", lambda model: tuple(0 if each else 2 for each in model[k.RECURRENT_LAYERS]), 0
)


def _require_qwen4_sizes(model: ModelView) -> None:
    for key in (*k.SSM, *k.INDEXER, MIXER_RANK, k.FULL_ATTENTION_INTERVAL):
        model.require(model[key], key, "above 0")
    model.require(model[k.HYPER_CONNECTION_COUNT] > 1, k.HYPER_CONNECTION_COUNT, "above 1")
    pools = set(model[POOLS]) - {0}
    fit = all(pool > 1 and model[k.INDEXER_TOP_K] % pool == 0 for pool in pools)
    model.require(len(pools) <= 1 and fit, POOLS, "0, or one ratio above 1 that divides top_k")
    if k.has_ngrams(model):
        index, *others = model[k.NGRAM_LAYERS]
        is_recurrent = 0 <= index < model.block_count and model[k.RECURRENT_LAYERS][index]
        model.require(is_recurrent and not others, k.NGRAM_LAYERS, "one recurrent block")
        model.require(model[_HASH_KERNEL], _HASH_KERNEL, "above 0")
        b.require_ngram_hash(model, smallest_head=1)
        joined = k.ngram_heads(model) * model[k.NGRAM_HEAD_LENGTH]
        model.assume(joined == model.embd, k.HEADS_PER_NGRAM, f"heads as wide together as the embedding, {model.embd}")
    pooled = [block[POOLS] for block in model.blocks if not block[k.RECURRENT_LAYERS]]
    model.assume(
        any(pooled) or not any(model[POOLS]) or not model.blocks, POOLS, "a ratio in an attention block, or in none"
    )
    for block in model.all_blocks[model.main_block_count :]:
        block.assume(block[POOLS] or not any(model[POOLS]), POOLS, "a ratio in each MTP block, or in no block")


def _all_streams(owner: Namespace) -> int:
    return owner.model[k.HYPER_CONNECTION_COUNT] * owner.embd


def _stream_norm(owner: Namespace, name: str) -> Slot:
    return owner.weight(name, _all_streams(owner), any_shape=True)


def _mixer(owner: Namespace, name: str, *, injects: bool = False) -> Iterator[Slot]:
    """Reads the residual streams through a low-rank gate and, if it `injects`, weighs what is written back."""
    width, rank, streams = _all_streams(owner), owner.model[MIXER_RANK], owner.model[k.HYPER_CONNECTION_COUNT]
    yield _stream_norm(owner, f"{name}_norm")
    yield owner.weight(f"{name}_up", rank, width)
    if injects and owner.chooses("fused-mixer", f"{name}_down_inject.weight"):
        yield owner.weight(f"{name}_down_inject", width, rank + streams)
        return
    yield owner.weight(f"{name}_down", width, rank)
    if injects:
        yield owner.weight(f"{name}_inject", width, streams)


def _indexer(block: Block) -> Iterator[Slot]:
    length = block.model[k.INDEXER_KEY_LENGTH]
    yield block.weight("indexer.q_proj", block.embd, block.model[k.INDEXER_HEAD_COUNT] * length)
    yield block.weight("indexer.k_proj", block.embd, length)
    yield from b.norms(block, "indexer.q_norm", "indexer.k_norm", size=length)


def _hashed_input(block: Block) -> Iterator[Slot]:
    yield block.weight("ple_key", block.embd, _all_streams(block))
    yield block.weight("ple_value", block.embd, block.embd)
    yield from (_stream_norm(block, f"ple_norm_{part}") for part in ("key", "query", "conv"))
    yield b.convolution(block, "ple_conv1d", block.model[_HASH_KERNEL], _all_streams(block), takes=ANY_FLOAT)


@architecture(
    "qwen4exp",
    keys=[
        *_KEYS,
        *k.MROPE,
        k.HYPER_CONNECTION_COUNT.but(sample=sized(3, 4)),
        MIXER_RANK,
        k.STREAMS_OUT,
        *k.INDEXER,
        POOLS,
        *k.NGRAMS,
        k.NGRAM_LAYERS.but(sample=_first_recurrent_block, refuses_scalar=True),
        # The graph joins the heads into one embedding.
        k.NGRAM_HEAD_LENGTH.but(sample=lambda model: model.embd // k.ngram_heads(model)),
        _cut(k.NGRAM_MULTIPLIERS, lambda model: model[k.NGRAM_SIZE], k.MOST_NGRAM_MULTIPLIERS),
        _cut(k.NGRAM_HEAD_OFFSETS, k.ngram_heads, k.MOST_NGRAM_HEADS),
        _cut(k.NGRAM_HEAD_SIZES, k.ngram_heads, k.MOST_NGRAM_HEADS),
        _HASH_KERNEL,
        HASH_EOS,
        u32("ple.image_token_id", 11, 0, use=Use.ALL_KEYS, when=k.has_ngrams),
    ],
    variants=[v.RECURRENT_ARRAY, _DEFAULT_PATTERN, v.UNUSED_FUSED_QKV],
    mtp=Mtp(trunk_probe="hc_attn_norm.weight"),
    unread=("*.attn_[qkv].bias",),
)
def qwen4exp(model: ModelView) -> Iterator[Slot]:
    _require_qwen4_sizes(model)
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from b.output_head(model)
    if k.has_ngrams(model):
        yield b.ngram_table(model)
        yield model.tensor("per_layer_token_embd.scale", 1, need=RARE)
    for block in model.all_blocks:
        yield from _mixer(block, "hc_attn", injects=True)
        yield from _mixer(block, "hc_ffn", injects=True)
        if block[k.RECURRENT_LAYERS]:
            yield from b.delta_net(block, fusable=True)
        else:
            yield from b.gated_attention(block)
            b.lacks_fused_qkv(block)
            yield from _indexer(block) if block[POOLS] else b.unread(_indexer(block))
        if block.index in model[k.NGRAM_LAYERS]:
            yield from _hashed_input(block)
        yield from _experts(block, block.ff)
        if block.mtp:
            yield block.weight("nextn.eh_proj", 2 * block.embd, block.embd)
            yield from b.norms(block, "nextn.enorm")
            yield _stream_norm(block, "nextn.hnorm")
            yield from _mixer(block, "nextn.hc_head")
    # The last mixer stands in for the output norm, and an MTP-only file can do without it.
    last = _mixer(model, "output_hc")
    yield from b.unread(b.with_need(OPTIONAL, last)) if "trunk" in absent_parts(model) else last
