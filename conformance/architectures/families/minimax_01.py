"""MiniMax-Text-01: lightning attention blocks between full attention blocks."""

from collections.abc import Iterator

from .. import (
    ModelView,
    Slot,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture(
    "minimax-01",
    keys=[
        k.RMS_EPSILON,
        k.RESIDUAL_SCALE.mandatory(),
        *k.EXPERTS,
        k.RECURRENT_LAYERS,
        k.FULL_ATTENTION_INTERVAL.optional(8),
    ],
    variants=[
        v.RECURRENT_ARRAY,
        v.MINIMAL.but(
            {k.FULL_ATTENTION_INTERVAL: None, k.BLOCK_COUNT: 9, k.FEED_FORWARD_LENGTH: 8}, name="default-pattern"
        ),
    ],
)
def minimax_01(model: ModelView) -> Iterator[Slot]:
    model.require(model[k.FULL_ATTENTION_INTERVAL] or not model.blocks, k.FULL_ATTENTION_INTERVAL, "above 0")
    width = model.heads * model.key_length
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if block[k.RECURRENT_LAYERS]:
            yield block.weight("attn_qkv", block.embd, 3 * width)
            # The loader keeps this gate where its search for scales does not look.
            yield block.weight("attn_gate", block.embd, width, scaled_as="")
            yield block.weight("attn_norm_2", width)
        else:
            yield from b.qkv(block)
        yield block.weight("attn_output", width, block.embd)
        yield from b.unchecked_gate_experts(block, block.ff)
