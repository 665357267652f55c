"""ERNIE 4.5, and PaddleOCR, which is built on it."""

from collections.abc import Iterator

from .. import OPTIONAL, RARE, UNCHECKED, Block, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k

_KEYS = (k.RMS_EPSILON, k.FULL_ROPE, k.OPTIONAL_SECTIONS)


def _attention(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.attention(block, kv_length=block.value_length, output_bias=RARE)


@architecture("ernie4_5", keys=_KEYS, tokenizer="spm", unread=("*.attn_output.bias",))
# PaddleOCR always uses M-RoPE, so it loads without sections and cannot run.
@architecture("paddleocr", keys=[*_KEYS, *k.MROPE, k.OPTIONAL_SECTIONS.but(use=Use.MINIMAL)], tokenizer="spm")
def ernie4_5(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _attention(block)
        yield from b.gated_ffn(block)


@architecture(
    "ernie4_5-moe",
    keys=[
        *_KEYS,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
        k.LEADING_DENSE_BLOCK_COUNT,
        # Only the graph heeds the step: the loader wants experts in every block after the leading ones.
        k.INTERLEAVE_MOE_LAYER_STEP.but(sample=1),
    ],
    variants=[Variant("interleaved", {k.INTERLEAVE_MOE_LAYER_STEP: 2})],
    tokenizer="spm",
    unread=("*.attn_output.bias",),
)
def ernie4_5_moe(model: ModelView) -> Iterator[Slot]:
    b.assume_positive(model, k.INTERLEAVE_MOE_LAYER_STEP)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _attention(block)
        for slot in b.dense_or_routed(block, router_bias=OPTIONAL, shared=model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH]):
            yield slot.but(need=UNCHECKED) if "ffn_gate_exps" in slot.name else slot
