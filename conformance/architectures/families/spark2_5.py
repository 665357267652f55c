"""Dense models that mix sliding-window and full attention: Spark 2.5, Domyn Edge and Ricursive."""

import math
from collections.abc import Iterator

from .. import OPTIONAL, Block, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import Ints, cycled, f32_array


@architecture(
    "spark2_5",
    keys=[k.RMS_EPSILON, *k.WINDOW, k.INHERITED_SLIDING_BASE, *k.SAME_SLIDING_HEADS],
    variants=[v.PER_LAYER_HEADS],
    per_block=True,
)
def spark2_5(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block)
        yield block.weight("attn_gate", block.embd, block.heads)
        yield from b.gated_ffn(block, model.ff)


@architecture(
    "domynedge",
    keys=[k.RMS_EPSILON, *k.WINDOW, k.ROPE_ARRAY, k.ROPE_DIMENSION_COUNT_SWA.mandatory()],
    variants=[*v.ROPE_ARRAYS, Variant("per-layer", {k.HEAD_COUNT_KV: cycled(2, 1)})],
    per_block=True,
    rotates=b.by_pattern,
)
def domynedge(model: ModelView) -> Iterator[Slot]:
    b.assume_some_rope(model)
    head = model[k.KEY_LENGTH_SWA]
    model.require(model[k.ROPE_DIMENSION_COUNT_SWA] <= head, k.ROPE_DIMENSION_COUNT_SWA, f"at most {head}")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block, width=model.heads * block.key_length)
        yield block.weight("attn_k_norm", block.key_length)
        yield from b.gated_ffn(block, model.ff)


SWIGLU_CLAMP = f32_array("swiglu_clamp", cycled(0.75, 1.5), 0.0)


def _sliding_blocks(model: ModelView) -> Ints:
    return model[k.SLIDING_WINDOW_PATTERN][: model.main_block_count]


def _all_or_none(block: Block, name: str, *shape: int) -> Iterator[Slot]:
    """A weight that every block must have if block 0 does, and no block otherwise."""
    if block.index == 0:
        yield block.weight(name, *shape, need=OPTIONAL)
    elif block.model.block(0).has(f"{name}.weight"):
        yield block.weight(name, *shape)


@architecture(
    "ricursive",
    keys=[
        k.RMS_EPSILON,
        *k.WINDOW,
        k.sliding_period(5),
        # It may only repeat the sliding-window pattern.
        k.ROPE_PATTERN.optional(_sliding_blocks, sample=_sliding_blocks, inert=True),
        k.INHERITED_SLIDING_BASE,
        *k.SAME_SLIDING_HEADS,
        k.EMBEDDING_SCALE,
        SWIGLU_CLAMP,
    ],
    variants=[
        v.SLIDING_ARRAY,
        v.INHERITED_ROPE,
        v.MINIMAL.but({k.BLOCK_COUNT: 6}, name="default-pattern"),
    ],
    rotates=b.if_sliding,
)
def ricursive(model: ModelView) -> Iterator[Slot]:
    model.require(all(0 <= limit < math.inf for limit in model[SWIGLU_CLAMP]), SWIGLU_CLAMP, "finite and not negative")
    b.require_square_heads(model)
    b.require_window(model, model.main_block_count)
    b.require_sliding_block(model)
    agree = all(bool(block[k.ROPE_PATTERN]) == block.sliding for block in model.blocks)
    model.require(agree, k.ROPE_PATTERN, "RoPE in exactly the sliding-window blocks")
    yield from b.embeddings(model)
    for block in model.blocks:
        width = block.heads * block.key_length
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.separate_attention(block)
        yield from b.qk_norms(block)
        yield from _all_or_none(block, "attn_gate", block.embd, width)
        yield from _all_or_none(block, "attn_vres_lambda", 1)
        yield from b.gated_ffn(block)
