"""Deci and OpenELM, whose blocks differ in size."""

from collections.abc import Iterator

from .. import RARE, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled

# Block 1 has a linear layer for attention, block 2 has no attention, and block 3 is empty.
_PRUNED = Variant(
    "pruned",
    {
        k.BLOCK_COUNT: 5,
        k.HEAD_COUNT: (4, 4, 0, 0, 2),
        k.HEAD_COUNT_KV: (2, 0, 0, 0, 1),
        k.FEED_FORWARD_LENGTH: (80, 112, 96, 0, 72),
    },
)
_ATTENTION_ONLY = Variant("attention-only", {k.BLOCK_COUNT: 3, k.FEED_FORWARD_LENGTH: (80, 0, 96)})


@architecture(
    "deci",
    keys=[k.RMS_EPSILON, k.FULL_ROPE],
    variants=[v.PER_LAYER, _PRUNED, _ATTENTION_ONLY, v.LONGROPE],
    per_block=True,
)
def deci(model: ModelView) -> Iterator[Slot]:
    b.require_full_rope(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        if block.heads or block.kv_heads:
            yield from b.norms(block, "attn_norm")
        if block.kv_heads:
            yield from b.attention(block)
        elif block.heads:
            yield block.weight("attn_output", block.embd, block.embd)
        if block.ff:
            yield from b.norms(block, "ffn_norm")
            yield from b.gated_ffn(block)
        # The loader takes these even in a block that lacks their weights.
        biases = {"attn_output": block.embd, "ffn_gate": block.ff, "ffn_up": block.ff, "ffn_down": block.embd}
        yield from (block.bias(name, width, need=RARE) for name, width in biases.items())


@architecture(
    "openelm",
    keys=[k.RMS_EPSILON],
    variants=[v.PER_LAYER.but({k.HEAD_COUNT: cycled(4, 5)})],
    per_block=True,
    tokenizer="spm",
)
def openelm(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield block.weight("attn_qkv", block.embd, (block.heads + 2 * block.kv_heads) * block.key_length)
        yield from b.qk_norms(block)
        yield block.weight("attn_output", block.heads * block.key_length, block.embd)
        yield from b.gated_ffn(block)
