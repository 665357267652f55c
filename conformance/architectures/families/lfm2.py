"""LFM2 and LFM3: short convolutions between attention blocks."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    RARE,
    REQUIRED,
    Block,
    ModelView,
    Slot,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from ..key import cycled, u32

_KERNEL = u32("shortconv.l_cache", 3)
_KEYS = (k.RMS_EPSILON, _KERNEL, k.RECURRENT_THEN_ATTENTION)
_PER_LAYER = Variant("per-layer", {k.BLOCK_COUNT: 3, k.HEAD_COUNT_KV: (0, 2, 1)})

_QUESTION_TYPES = 3
_DECISION = Variant(
    "decision",
    {
        k.DECISION_BLOCK_COUNT: 1,
        k.CAUSAL: False,
        k.TOKEN_TYPE_COUNT: _QUESTION_TYPES,
        k.BLOCK_COUNT: 3,
        k.HEAD_COUNT_KV: (0, 2, 4),
        k.FEED_FORWARD_LENGTH: (80, 80, 112),
        k.SLIDING_WINDOW: None,
    },
    cannot_run="a decision model gives scores, and has no logits",
)


def _short_convolution(block: Block) -> Iterator[Slot]:
    yield b.convolution(block, "shortconv.conv", block.model[_KERNEL], block.embd)
    # Tiny models keep the projections in F32, though llama-quantize does not.
    yield block.weight("shortconv.in_proj", block.embd, 3 * block.embd, full_precision=True)
    yield block.weight("shortconv.out_proj", block.embd, block.embd, full_precision=True)


def _head_sizes(block: Block) -> tuple[int, int]:
    """LFM2 has no pattern key: given a window, every attention block slides."""
    model = block.model
    if block.kv_heads and model.get(k.SLIDING_WINDOW, 0):
        return model[k.KEY_LENGTH_SWA], model[k.VALUE_LENGTH_SWA]
    return model[k.KEY_LENGTH], model[k.VALUE_LENGTH]


def _lfm2_mixer(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm")
    if not block.kv_heads:
        yield from _short_convolution(block)
        return
    model = block.model
    first_key, first_value = _head_sizes(model.block(0))
    model.require(first_key == first_value or not model.kv_heads, k.VALUE_LENGTH, f"the key length, {first_key}")
    key, value = _head_sizes(block)
    if model.get(k.SLIDING_WINDOW, 0) and model.stored(k.ROPE_DIMENSION_COUNT_SWA):
        b.assume_rope_length(block, k.ROPE_DIMENSION_COUNT_SWA, key)
        b.assume_positive(model, k.ROPE_DIMENSION_COUNT_SWA)
    yield from b.qkv(block, block.embd, block.kv_heads * key, block.kv_heads * value)
    yield block.weight("attn_output", block.embd, block.embd)
    yield from b.norms(block, "attn_q_norm", "attn_k_norm", size=first_key)


def _lfm2_ends(model: ModelView) -> Iterator[Slot]:
    yield model.weight("token_embd", model.embd, model.vocab)
    # Despite its name, this is the final norm.
    yield from b.norms(model, "token_embd_norm")
    yield from b.linear(model, "dense_2", model.embd, model.embd_out, need=RARE, bias=RARE, only_for="embeddings")


def _decision_head(model: ModelView, blocks: list[Block]) -> Iterator[Slot]:
    embd = model.embd
    for block in blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.linear(block, "attn_qkv", embd, 3 * embd, bias=REQUIRED)
        yield from b.linear(block, "attn_output", embd, embd, bias=REQUIRED)
        yield from b.ffn(block, bias=REQUIRED)
    yield b.token_type_table(model, embd, _QUESTION_TYPES)
    yield from b.norms(model, "cls.norm", bias=REQUIRED)
    yield from b.linear(model, "cls", embd, embd, bias=REQUIRED)
    yield from b.linear(model, "cls.output", embd, 1, bias=REQUIRED)


@architecture(
    "lfm2",
    keys=[
        *_KEYS,
        *k.HEADS_FILL_EMBEDDING,
        *k.SAME_SLIDING_HEADS,
        k.SLIDING_WINDOW.optional(0),
        k.DECISION_BLOCK_COUNT,
        k.NORM_EPSILON.but(when=lambda model: model[k.DECISION_BLOCK_COUNT]),
        k.EMBEDDING_LENGTH_OUT.but(
            meaning=lambda model, length: _QUESTION_TYPES if model[k.DECISION_BLOCK_COUNT] else length or model.embd
        ),
    ],
    variants=[_PER_LAYER, _DECISION, Variant("partial-rope", {k.ROPE_DIMENSION_COUNT: 8})],
    per_block=True,
)
def lfm2(model: ModelView) -> Iterator[Slot]:
    trunk = model.main_block_count - model[k.DECISION_BLOCK_COUNT]
    yield from _lfm2_ends(model)
    if model[k.DECISION_BLOCK_COUNT]:
        model.require(trunk > 0, k.DECISION_BLOCK_COUNT, f"below the {model.main_block_count} main blocks")
        model.require(not model[k.CAUSAL], k.CAUSAL, "false in a decision model")
        types = model[k.TOKEN_TYPE_COUNT]
        model.require(types == _QUESTION_TYPES, k.TOKEN_TYPE_COUNT, f"{_QUESTION_TYPES} in a decision model")
        yield from _decision_head(model, model.blocks[trunk:])
    else:
        yield from b.output_head(model)
    for block in model.blocks[:trunk]:
        yield from _lfm2_mixer(block)
        yield from b.gated_ffn(block, model.ff)


@architecture(
    "lfm2moe",
    keys=[
        *_KEYS,
        *k.HEADS_FILL_EMBEDDING,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.LEADING_DENSE_BLOCK_COUNT,
        k.EXPERT_GATING_FUNC,
    ],
    variants=[_PER_LAYER],
    per_block=True,
)
def lfm2moe(model: ModelView) -> Iterator[Slot]:
    yield from _lfm2_ends(model)
    yield from b.output_head(model)
    for block in model.blocks:
        yield from _lfm2_mixer(block)
        if block.index < model[k.LEADING_DENSE_BLOCK_COUNT]:
            yield from b.gated_ffn(block, model.ff)
        else:
            model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0 in block 0")
            yield from b.experts(block, model.expert_ff, router_bias=REQUIRED)


def _post_norms(block: Block) -> Iterator[Slot]:
    """Both or neither."""
    names = ("post_attention_norm", "post_ffw_norm")
    for name, other in zip(names, reversed(names), strict=True):
        yield from b.norms(block, name, need=REQUIRED if block.has(f"{other}.weight") else OPTIONAL)


def _lfm3_attention(block: Block) -> Iterator[Slot]:
    """Keys and values have this block's sizes, and everything else those of block 0."""
    model = block.model
    value_key = k.VALUE_LENGTH_SWA if block.sliding else k.VALUE_LENGTH
    model.require(block.key_length == block.value_length, value_key, f"the key length, {block.key_length}")
    width = model.heads * model.key_length
    yield from b.attention(block, width=width)
    yield from b.norms(block, "attn_q_norm", "attn_k_norm", size=model.key_length)
    yield block.weight("attn_gate", block.embd, model.heads)
    if not block.sliding:
        yield model.weight("rope_freqs", model.key_length // 2)


@architecture(
    "lfm3",
    keys=[
        *_KEYS,
        k.BLOCK_COUNT.but(sample=3),
        k.RECURRENT_THEN_ATTENTION.but(sample=cycled(0, 2, 2)),
        k.SLIDING_WINDOW,
        k.SLIDING_WINDOW_PATTERN.but(sample=cycled(0, 1, 0)),
        k.ROPE_FREQ_BASE_SWA.mandatory(),
        *k.SAME_SLIDING_HEADS,
    ],
    variants=[_PER_LAYER],
    per_block=True,
)
def lfm3(model: ModelView) -> Iterator[Slot]:
    model.require(any(model[k.SLIDING_WINDOW_PATTERN]), k.SLIDING_WINDOW_PATTERN, "at least one sliding block")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from _post_norms(block)
        yield from _lfm3_attention(block) if block.kv_heads else _short_convolution(block)
        yield from b.gated_ffn(block, model.ff)
