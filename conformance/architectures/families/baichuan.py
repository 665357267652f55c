"""Baichuan, and other dense Llama derivatives."""

from collections.abc import Iterator

from .. import RARE, REQUIRED, Block, Need, Shape, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# The keys of a model with `square_attention` and RoPE over whole heads.
SQUARE_HEADS = (*k.HEADS_FILL_EMBEDDING, k.FULL_ROPE)


def square_attention(block: Block, *, qkv_bias: Need = RARE, output_bias: Need | None = None) -> Iterator[Slot]:
    """Attention with a query as wide as the embedding, and keys as wide as the values."""
    kv_width = block.kv_heads * block.value_length
    yield from b.qkv(block, block.embd, kv_width, kv_width, bias=qkv_bias)
    yield from b.linear(block, "attn_output", block.embd, block.embd, bias=output_bias)


def deep(name: str, blocks: int) -> Variant:
    """A narrow model, for a loader that tells models apart by their number of blocks."""
    return v.MINIMAL.but({k.BLOCK_COUNT: blocks, k.EMBEDDING_LENGTH: 16, k.FEED_FORWARD_LENGTH: 24}, name=name)


# Baichuan has RoPE with 32 blocks, ALiBi with 40, and otherwise no positions.
@architecture(
    "baichuan", keys=[k.RMS_EPSILON, *SQUARE_HEADS], variants=[deep("7b", 32), deep("13b", 40)], tokenizer="spm"
)
@architecture("xverse", keys=[k.RMS_EPSILON, *SQUARE_HEADS], tokenizer="spm")
@architecture("internlm2", keys=[k.RMS_EPSILON, *SQUARE_HEADS], tokenizer="spm")
def baichuan(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from square_attention(block)
        yield from b.gated_ffn(block)


@architecture("orion", keys=[k.NORM_EPSILON, *SQUARE_HEADS], tokenizer="spm")
def orion(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from square_attention(block)
        yield from b.gated_ffn(block)


@architecture("plamo", keys=[k.RMS_EPSILON, *SQUARE_HEADS], tokenizer="spm")
def plamo(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm")
        yield from square_attention(block)
        yield from b.gated_ffn(block)


@architecture("exaone", keys=[k.RMS_EPSILON, k.FULL_ROPE])
def exaone(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield model.weight("rope_freqs", model.rope_length // 2, need=RARE)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        yield from b.gated_ffn(block)


@architecture("qwen", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING])
def qwen(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.linear(block, "attn_qkv", block.embd, 3 * block.embd, bias=REQUIRED)
        yield block.weight("attn_output", block.embd, block.embd)
        # The key counts the gate and the up projection together.
        yield from b.gated_ffn(block, block.ff // 2)
