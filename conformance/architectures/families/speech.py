"""The backbones of speech models: Qwen3-TTS, Pocket TTS, Moshi, Zonos 3, Kokoro and Tiny Voca."""

from collections.abc import Iterator

from .. import (
    EMBEDDER,
    OPTIONAL,
    RARE,
    REQUIRED,
    UNCHECKED,
    Block,
    Fill,
    ModelView,
    Need,
    Run,
    Slot,
    Use,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import u32
from .bert import post_norm_attention

# For models whose audio head is in another file, and reads their embeddings.
_HEADLESS = Run(gives="embeddings")
_NARROW_HEAD = Run(partial_head=lambda model: model.measure("output.weight", 1, model.vocab) < model.vocab)
# The size of Qwen3-TTS's head where the file has none to measure.
_CODEC_TOKENS = 3072


def _narrow_head(model: ModelView, need: Need) -> Slot:
    """The head may leave out tokens that are only ever input."""
    rows = model.measure("output.weight", 1, model.vocab - 3)
    return model.weight("output", model.embd, max(min(rows, model.vocab), 1), need=need)


@architecture(
    "qwen3tts",
    keys=[k.RMS_EPSILON, *k.MROPE, k.FULL_ROPE, u32("n_deepstack_layers", 1, 0, use=Use.ALL_KEYS)],
    variants=[v.TIED.but({k.VOCAB_SIZE: _CODEC_TOKENS + 8}, tokenizer="none")],
    run=_NARROW_HEAD,
)
def qwen3tts(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    yield _narrow_head(model, OPTIONAL if model.vocab >= _CODEC_TOKENS else REQUIRED)
    yield model.weight("cls.output", model.embd, k.class_count(model), need=RARE, only_for="ranking")
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)


@architecture(
    "pockettts",
    keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING, k.FULL_ROPE, k.LATE_CHARSMAP],
    variants=v.CHARSMAP_APART,
    tokenizer="unigram",
    run=_HEADLESS,
)
def pockettts(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        for slot in b.square_attention(block):
            is_separate = slot.local_name in ("attn_q.weight", "attn_k.weight", "attn_v.weight")
            yield slot.but(need=UNCHECKED) if is_separate else slot
        yield from b.ffn(block)


@architecture(
    "moshi",
    keys=[k.RMS_EPSILON, k.SLIDING_WINDOW, *k.HEADS_FILL_EMBEDDING, k.FULL_ROPE],
    tokenizer="spm",
    run=_NARROW_HEAD,
)
def moshi(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    yield _narrow_head(model, REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)


def _zonos3_delta_net(block: Block) -> Iterator[Slot]:
    """Queries, keys and values all have the inner size."""
    model, embd = block.model, block.embd
    inner, heads = model[k.SSM_INNER_SIZE], model[k.SSM_TIME_STEP_RANK]
    block.assume(model[k.SSM_GROUP_COUNT] == heads, k.SSM_GROUP_COUNT, f"time_step_rank, {heads}")
    yield block.weight("attn_qkv", embd, 3 * inner)
    yield block.weight("attn_gate", embd, inner)
    yield b.convolution(block, "ssm_conv1d", model[k.SSM_CONV_KERNEL], 3 * inner)
    yield block.bias("ssm_dt", heads)
    yield block.tensor("ssm_a", heads, fill=Fill.SLOW_DECAY)
    yield block.weight("ssm_alpha", embd, heads)
    yield block.weight("ssm_beta", embd, heads)
    yield block.weight("ssm_norm", model[k.SSM_STATE_SIZE])
    yield block.weight("ssm_out", inner, embd)


@architecture(
    "zonos3",
    keys=[
        k.RMS_EPSILON,
        *k.DELTA_NET,
        # The graph takes as many key heads as value heads.
        k.SSM_GROUP_COUNT.but(sample=k.SSM_TIME_STEP_RANK.sample),
        *k.REQUIRED_INTERVAL,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.MOE_LATENT_SIZE.mandatory(),
    ],
    variants=[v.RECURRENT_ARRAY],
    run=_HEADLESS,
)
def zonos3(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    yield model.weight("output_res_score", model.embd, fill=Fill.MATRIX)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from (block.weight(name, block.embd, fill=Fill.MATRIX) for name in ("attn_res_score", "ffn_res_score"))
        if block[k.RECURRENT_LAYERS]:
            yield from _zonos3_delta_net(block)
        else:
            yield from b.attention(block)
            yield block.weight("attn_q_norm", block.key_length, block.heads)
            yield block.weight("attn_gate", block.embd, block.heads)
        if block.index < model[k.LEADING_DENSE_BLOCK_COUNT]:
            yield from b.gated_ffn(block)
        else:
            yield from b.latent_experts(block, block.expert_ff, router_bias=REQUIRED)


@architecture("kokoro", keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING], tokenizer="spm", run=EMBEDDER, rotates=b.never)
def kokoro(model: ModelView) -> Iterator[Slot]:
    narrow = model.measure("position_embd.weight", 0, model.embd // 2)
    yield model.weight("token_embd", model.embd, model.vocab)
    yield b.position_table(model, narrow)
    yield from b.norms(model, "token_embd_norm", size=narrow, bias=REQUIRED)
    yield from b.linear(model, "token_embd_proj", narrow, model.embd, bias=REQUIRED)
    # Every block uses the weights of the first.
    yield from post_norm_attention(model.block(0), output_bias=REQUIRED)
    yield from b.ffn(model.block(0), bias=REQUIRED)


@architecture("tiny-voca", keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING], tokenizer="spm", run=EMBEDDER)
def tiny_voca(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.square_attention(block, qkv_bias=OPTIONAL, output_bias=REQUIRED)
        yield b.convolution(block, "ssm_conv1d", 7, block.embd)
        yield block.bias("ssm_conv1d", block.embd)
        yield from b.ffn(block, bias=REQUIRED)
