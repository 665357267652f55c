"""Phi-2, Phi-3 and PhiMoE, and ChatGLM, which shares the feed-forward network of Phi-3."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, UNCHECKED, ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# The converter writes the window. Phi-3's loader warns that it ignores it, and PhiMoE's does not read it.
_WINDOW = k.SLIDING_WINDOW.optional(0, inert=True, meaning=lambda model, window: 0)


@architecture("phi2", keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING])
def phi2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED, output_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", bias=REQUIRED)
        yield from b.square_attention(block, qkv_bias=OPTIONAL, output_bias=REQUIRED)
        yield from b.ffn(block, bias=REQUIRED)


@architecture("phi3", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING, _WINDOW], variants=[v.LONGROPE], tokenizer="spm")
def phi3(model: ModelView) -> Iterator[Slot]:
    kv_width = model.kv_heads * model.value_length
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.longrope_factors(model, model.rope_length)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.with_need(UNCHECKED, b.qkv(block, block.embd, kv_width, kv_width))
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.fused_gate_ffn(block)


@architecture(
    "phimoe",
    keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING, *k.EXPERTS, _WINDOW.but(use=Use.ALL_KEYS, unread=True)],
    variants=[v.LONGROPE],
    tokenizer="spm",
)
def phimoe(model: ModelView) -> Iterator[Slot]:
    head_length = b.even_head_length(model)
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED, output_bias=REQUIRED)
    for block in model.blocks:
        yield from b.longrope_factors(model, head_length)
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.square_attention(block, qkv_bias=OPTIONAL, output_bias=REQUIRED)
        yield from b.experts(block, block.ff)


@architecture("chatglm", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING])
def chatglm(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.qkv(block, bias=OPTIONAL)
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.fused_gate_ffn(block)
