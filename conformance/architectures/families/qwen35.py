"""Qwen 3.5: gated delta net blocks between gated attention blocks."""

from collections.abc import Iterator

from .. import (
    RARE,
    UNCHECKED,
    Block,
    ModelView,
    Mtp,
    Slot,
    Use,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v

KEYS = (k.RMS_EPSILON, *k.MROPE, *k.DELTA_NET, k.ROPE_DIMENSION_COUNT.but(use=Use.PLAIN))
VARIANTS = (*v.ENCODINGS, v.YARN, v.RECURRENT_ARRAY, v.HADAMARD)


def is_recurrent(block: Block) -> bool:
    return bool(block[k.RECURRENT_LAYERS]) and not block.mtp


@architecture("qwen35", keys=KEYS, variants=VARIANTS, mtp=Mtp())
def qwen35(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    yield from b.linear(model, "cls.output", model.embd, model.embd_out, need=RARE, bias=RARE)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.delta_net(block, fusable=True) if is_recurrent(block) else b.gated_attention(block)
        yield from b.gated_ffn(block)
        yield from b.nextn(block)


@architecture(
    "qwen35moe",
    keys=[*KEYS, *k.EXPERTS, k.OPTIONAL_EXPERT_WIDTH, k.EXPERT_SHARED_FEED_FORWARD_LENGTH],
    variants=VARIANTS,
    mtp=Mtp(),
)
def qwen35moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.delta_net(block, projections=UNCHECKED) if is_recurrent(block) else b.gated_attention(block)
        yield from b.experts(block, b.expert_width(block), fusable=True)
        yield from b.gated_shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or block.ff)
        yield from b.nextn(block)
