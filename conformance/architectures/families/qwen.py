"""Qwen 2 and Qwen 3, and their vision models."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    RARE,
    REQUIRED,
    ModelView,
    Run,
    Slot,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import u32

_VISION_3 = (k.RMS_EPSILON, k.FULL_ROPE, *k.MROPE, u32("n_deepstack_layers", 1, 0))
# As in the real 24, 20 and 20, the last pairs lie past the ends of the height and width sections.
_UNEVEN_SECTIONS = Variant("uneven-sections", {k.ROPE_SECTIONS: (4, 2, 2, 0)})


@architecture("qwen2", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING, k.FULL_ROPE], variants=[*v.ENCODINGS, v.YARN])
# This loader does not read the norm epsilon.
@architecture(
    "qwen2vl",
    keys=[k.RMS_EPSILON.optional(0.0, unread=True), *k.HEADS_FILL_EMBEDDING, k.FULL_ROPE, *k.MROPE],
    unread=("output.bias",),
)
def qwen2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output_bias=RARE)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block, qkv_bias=OPTIONAL)
        yield from b.gated_ffn(block)


@architecture(
    "qwen2moe",
    keys=[
        k.RMS_EPSILON,
        *k.HEADS_FILL_EMBEDDING,
        k.FULL_ROPE,
        *k.EXPERTS,
        k.OPTIONAL_EXPERT_WIDTH,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
    ],
)
def qwen2moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block, qkv_bias=OPTIONAL)
        yield from b.experts(block, b.expert_width(block))
        yield from b.gated_shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or block.ff)


@architecture("qwen3", keys=[k.RMS_EPSILON, k.FULL_ROPE], variants=[*v.ENCODINGS, v.YARN, v.HADAMARD])
def qwen3(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    yield model.weight("cls.output", model.embd, k.class_count(model), need=RARE, only_for="ranking")
    yield from b.linear(model, "dense_2", model.embd, model.embd_out, need=RARE, bias=RARE, only_for="embeddings")
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)


def _head_rows(model: ModelView) -> int:
    """Speech and alignment models have a head for only a part of the vocabulary."""
    if not model.chooses("small-head", "output.weight"):
        return model.vocab
    rows = model.measure("output.weight", 1, model.vocab // 2)
    return rows if 0 < rows <= model.vocab else model.vocab


@architecture(
    "qwen3vl",
    keys=_VISION_3,
    variants=[_UNEVEN_SECTIONS],
    run=Run(partial_head=lambda model: _head_rows(model) < model.vocab),
)
def qwen3vl(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    yield model.weight("output", model.embd, _head_rows(model), need=OPTIONAL)
    yield model.weight("cls.output", model.embd, k.class_count(model), need=RARE, only_for="ranking")
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)


@architecture(
    "qwen3moe",
    keys=[k.RMS_EPSILON, k.FULL_ROPE, *k.EXPERTS, k.OPTIONAL_EXPERT_WIDTH],
    variants=[*v.ENCODINGS, v.YARN, v.HADAMARD],
)
@architecture("qwen3vlmoe", keys=[*_VISION_3, *k.EXPERTS, k.OPTIONAL_EXPERT_WIDTH], variants=[_UNEVEN_SECTIONS])
def qwen3moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.experts(block, b.expert_width(block))
