"""Baichuan, and other dense Llama derivatives."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# Baichuan has RoPE with 32 blocks, ALiBi with 40, and otherwise no positions.
BLOCKS_OF_7B, BLOCKS_OF_13B = 32, 40


@architecture(
    "baichuan",
    keys=[k.RMS_EPSILON, *k.SQUARE_HEADS],
    variants=[v.deep("7b", BLOCKS_OF_7B), v.deep("13b", BLOCKS_OF_13B)],
    tokenizer="spm",
)
@architecture("xverse", keys=[k.RMS_EPSILON, *k.SQUARE_HEADS], tokenizer="spm")
@architecture("internlm2", keys=[k.RMS_EPSILON, *k.SQUARE_HEADS], tokenizer="spm")
def baichuan(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)


@architecture("orion", keys=[k.NORM_EPSILON, *k.SQUARE_HEADS], tokenizer="spm")
def orion(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)


@architecture("plamo", keys=[k.RMS_EPSILON, *k.SQUARE_HEADS], tokenizer="spm")
def plamo(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm")
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)


@architecture("exaone", keys=[k.RMS_EPSILON, k.FULL_ROPE])
def exaone(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield b.rope_frequencies(model)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        yield from b.gated_ffn(block)


@architecture("qwen", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING])
def qwen(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.linear(block, "attn_qkv", block.embd, 3 * block.embd, bias=REQUIRED)
        yield block.weight("attn_output", block.embd, block.embd)
        # The key counts the gate and the up projection together.
        yield from b.gated_ffn(block, block.ff // 2)
