"""Multi-head attention."""

from collections.abc import Iterator

from .. import keys
from ..slot import OPTIONAL, RARE, REQUIRED, Fusion, Need, Slot
from ..view import Block, ModelView, Namespace
from .layers import linear, norms


def qkv_fusion(q: int, k: int, v: int) -> Fusion:
    """For query, key and value projections of these widths."""
    return Fusion("attn_qkv", ("attn_q", "attn_k", "attn_v"), rows=(q, k, v))


def qkv(
    block: Block,
    q: int | None = None,
    k: int | None = None,
    v: int | None = None,
    *,
    inputs: int | None = None,
    bias: Need = RARE,
) -> Iterator[Slot]:
    """Query, key and value projections, fused or separate, with optional biases. Widths follow the heads."""
    inputs = block.embd if inputs is None else inputs
    widths = {
        "attn_q": block.heads * block.key_length if q is None else q,
        "attn_k": block.kv_heads * block.key_length if k is None else k,
        "attn_v": block.kv_heads * block.value_length if v is None else v,
    }
    fusion = qkv_fusion(*widths.values())
    if not block.chooses("fused-qkv", "attn_qkv.weight"):
        for name, width in widths.items():
            yield from linear(block, name, inputs, width, bias=bias, fusion=fusion)
        return
    yield from linear(block, "attn_qkv", inputs, sum(widths.values()), bias=OPTIONAL, fusion=fusion)
    if not block.has("attn_qkv.bias"):
        yield from (block.bias(name, width, need=bias) for name, width in widths.items())


def fused_qkv(block: Block, *, bias: Need | None = None) -> Iterator[Slot]:
    """Projections that are always fused, with a query as wide as the embedding."""
    q, kv = block.embd, block.kv_heads * block.value_length
    return linear(block, "attn_qkv", block.embd, q + 2 * kv, bias=bias, fusion=qkv_fusion(q, kv, kv))


def qk_norms(block: Block, *, need: Need = REQUIRED, bias: Need | None = None) -> Iterator[Slot]:
    """Norms over each query and key head."""
    return norms(block, "attn_q_norm", "attn_k_norm", size=block.key_length, need=need, bias=bias)


def attention(
    block: Block,
    *,
    width: int | None = None,
    kv_length: int | None = None,
    qk_norm: Need | None = None,
    qkv_bias: Need = RARE,
    output_bias: Need | None = None,
) -> Iterator[Slot]:
    """`qkv` and the output projection.

    `width` is that of all query heads together, if not heads times key length. `kv_length` is for loaders that size
    key and value heads by one length.
    """
    width = block.heads * block.key_length if width is None else width
    kv_width = None if kv_length is None else block.kv_heads * kv_length
    yield from qkv(block, width, kv_width, kv_width, bias=qkv_bias)
    yield from linear(block, "attn_output", width, block.embd, bias=output_bias)
    if qk_norm is not None:
        yield from qk_norms(block, need=qk_norm)


def rope_factors(owner: Namespace) -> Iterator[Slot]:
    """Optional frequency factors, which all blocks share: two tables under LongRoPE, otherwise one."""
    is_long = owner.model[keys.ROPE_SCALING_TYPE] == "longrope"
    for name in ("rope_factors_long", "rope_factors_short") if is_long else ("rope_freqs",):
        yield owner.model.weight(name, owner.rope_length // 2, need=RARE)


def square_attention(block: Block, *, qkv_bias: Need = RARE, output_bias: Need | None = None) -> Iterator[Slot]:
    """Attention with a query as wide as the embedding, and keys as wide as the values."""
    return attention(block, width=block.embd, kv_length=block.value_length, qkv_bias=qkv_bias, output_bias=output_bias)


def separate_attention(block: Block) -> Iterator[Slot]:
    """Attention that can have neither a fused projection nor biases."""
    width = block.heads * block.key_length
    yield block.weight("attn_q", block.embd, width)
    yield block.weight("attn_k", block.embd, block.kv_heads * block.key_length)
    yield block.weight("attn_v", block.embd, block.kv_heads * block.value_length)
    yield block.weight("attn_output", width, block.embd)


def gated_attention(block: Block) -> Iterator[Slot]:
    """The query projection also produces the output gate."""
    width = block.heads * block.key_length
    yield from qkv(block, 2 * width)
    yield block.weight("attn_output", width, block.embd)
    yield from qk_norms(block)


def rope_frequencies(model: ModelView) -> Slot:
    """For loaders that take this one table even under LongRoPE."""
    return model.weight("rope_freqs", model.rope_length // 2, need=RARE)


def longrope_factors(model: ModelView, rope_length: int) -> Iterator[Slot]:
    """The two LongRoPE tables, for loaders that take them whatever the scaling type."""
    for name in ("rope_factors_long", "rope_factors_short"):
        yield model.weight(name, rope_length // 2, need=RARE)


def even_head_length(model: ModelView) -> int:
    """For loaders that divide the embedding among the heads, whatever the key length."""
    model.require(model.heads, keys.HEAD_COUNT, "above 0")
    return model.embd // model.heads
