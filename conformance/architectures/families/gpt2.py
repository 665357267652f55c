"""GPT-2."""

from collections.abc import Iterator

from .. import (
    RARE,
    REQUIRED,
    Shape,
    Slot,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture("gpt2", keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING], variants=v.ENCODINGS)
def gpt2(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=REQUIRED, output_bias=RARE)
    yield model.weight("position_embd", model.embd, model[k.CONTEXT_LENGTH])
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.fused_qkv(block, bias=REQUIRED)
        yield from b.linear(block, "attn_output", block.embd, block.embd, bias=REQUIRED)
        yield from b.ffn(block, bias=REQUIRED)
