"""Qwen 2 and Qwen 3."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    RARE,
    REQUIRED,
    Block,
    Shape,
    Slot,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# Without the key, the experts in use share the dense width.
EXPERT_WIDTH = k.EXPERT_FEED_FORWARD_LENGTH.optional(0)


def expert_width(block: Block) -> int:
    block.model.require(block.model.experts_used, k.EXPERT_USED_COUNT, "above 0")
    return block.expert_ff or block.ff // block.model.experts_used


@architecture("qwen2", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING, k.FULL_ROPE], variants=[*v.ENCODINGS, v.YARN])
def qwen2(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, output_bias=RARE)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, width=block.embd, qkv_bias=OPTIONAL)
        yield from b.gated_ffn(block)


@architecture("qwen3", keys=[k.RMS_EPSILON, k.FULL_ROPE], variants=[*v.ENCODINGS, v.YARN, v.HADAMARD])
def qwen3(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    yield model.weight("cls.output", model.embd, k.class_count(model), need=RARE)
    yield from b.linear(model, "dense_2", model.embd, model.embd_out, need=RARE, bias=RARE)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)


@architecture(
    "qwen3moe",
    keys=[k.RMS_EPSILON, k.FULL_ROPE, *k.EXPERTS, EXPERT_WIDTH],
    variants=[*v.ENCODINGS, v.YARN, v.HADAMARD],
)
def qwen3moe(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.experts(block, expert_width(block))
