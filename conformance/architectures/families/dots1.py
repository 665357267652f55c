"""dots.llm1."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k


@architecture(
    "dots1",
    keys=[k.RMS_EPSILON, k.FULL_ROPE, k.HEAD_COUNT_KV.pinned(), *k.ROUTED_AND_SHARED_EXPERTS, k.UNCHECKED_GATING],
)
def dots1(model: ModelView) -> Iterator[Slot]:
    width = model.heads * model.key_length
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        if block.index >= model[k.LEADING_DENSE_BLOCK_COUNT]:
            model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.qkv(block, width, width, width)
        yield block.weight("attn_output", width, block.embd)
        yield from b.qk_norms(block)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL)
