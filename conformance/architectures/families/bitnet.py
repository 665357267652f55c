"""BitNet."""

from collections.abc import Iterator

from .. import Block, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k


def _projections(block: Block) -> Iterator[Slot]:
    embd, kv_width = block.embd, block.kv_heads * block.value_length
    for name, width in {"attn_q": embd, "attn_k": kv_width, "attn_v": kv_width, "attn_output": embd}.items():
        yield block.weight(name, embd, width)
    yield from b.gated_ffn(block)


@architecture("bitnet", keys=[k.RMS_EPSILON, *k.HEADS_FILL_EMBEDDING], tokenizer="spm")
def bitnet(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "attn_sub_norm", "ffn_norm")
        yield from b.norms(block, "ffn_sub_norm", size=block.ff)
        yield from _projections(block)
