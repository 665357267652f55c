"""DeepSeek's models with ordinary attention: DeepSeekMoE and the language model of DeepSeek-OCR."""

from collections.abc import Iterator

from .. import OPTIONAL, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k


@architecture(
    "deepseek",
    keys=[
        k.RMS_EPSILON,
        *k.HEADS_FILL_EMBEDDING,
        k.FULL_ROPE,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_SHARED_COUNT,
        k.LEADING_DENSE_BLOCK_COUNT,
        k.EXPERT_WEIGHTS_SCALE,
    ],
)
def deepseek(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block)
        yield from b.dense_or_routed(block)


@architecture(
    "deepseek2-ocr",
    keys=[
        k.RMS_EPSILON,
        *k.HEADS_FILL_EMBEDDING,
        # The graph gives each query head a KV head, and asserts on the frequency base.
        k.HEAD_COUNT_KV.pinned(),
        k.ROPE_FREQ_BASE.pinned(),
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.gating(k.SOFTMAX),
    ],
    unread=("output.scale",),
    rotates=b.by_own_length,
)
def deepseek2_ocr(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.qkv(block, block.embd, block.embd, block.embd)
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL, fusable=True)
