"""OLMo, OLMo 2 and OLMoE."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture("olmo", keys=[k.NORM_EPSILON, *k.SQUARE_HEADS, k.CLAMP_KQV])
def olmo(model: ModelView) -> Iterator[Slot]:
    # Its norms have no weights.
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from b.output_head(model)
    for block in model.blocks:
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)


@architecture(
    "olmo2",
    keys=[
        k.RMS_EPSILON,
        *k.SQUARE_HEADS,
        *k.SAME_SLIDING_HEADS,
        k.ROPE_DIMENSION_COUNT_SWA.pinned(),
        k.SLIDING_WINDOW.optional(0),
        *k.sliding_keys(4, when=k.has_window),
    ],
    variants=[
        v.SLIDING_ARRAY,
        v.MINIMAL.but({k.SLIDING_WINDOW: 5, k.BLOCK_COUNT: 5, k.ROPE_FREQ_BASE: 100.0}, name="default-pattern"),
    ],
)
def olmo2(model: ModelView) -> Iterator[Slot]:
    key_width = model.kv_heads * b.even_head_length(model)
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_q_norm", "post_attention_norm", "post_ffw_norm")
        yield from b.norms(block, "attn_k_norm", size=key_width)
        yield from b.square_attention(block)
        yield from b.gated_ffn(block)


# The key norm is as wide as the embedding, so every head needs its own keys.
@architecture("olmoe", keys=[k.RMS_EPSILON, *k.SQUARE_HEADS, *k.EXPERTS, k.HEAD_COUNT_KV.pinned()])
def olmoe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "attn_q_norm", "attn_k_norm", "ffn_norm")
        yield from b.square_attention(block)
        yield from b.experts(block, block.ff)
        model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0 in block 0")
