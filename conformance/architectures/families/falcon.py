"""Falcon and MPT: fused attention, with few or no biases."""

from collections.abc import Iterator

from .. import OPTIONAL, RARE, REQUIRED, TOLERATED, Block, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k

_NO_QK_NORM = "the graph reshapes the queries for their norm, and they are a strided view of the fused projection"


@architecture("falcon", keys=[k.NORM_EPSILON, *k.SQUARE_HEADS])
def falcon(model: ModelView) -> Iterator[Slot]:
    b.require_full_rope(model)
    yield from b.embeddings(model, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", bias=REQUIRED)
        yield from b.norms(block, "attn_norm_2", need=OPTIONAL, bias=OPTIONAL)
        yield from b.fused_qkv(block)
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.ffn(block)


_QK_NORM = Variant(
    "qk-norm",
    # The key norm is as wide as the embedding, so every head needs its own keys.
    {k.HEAD_COUNT_KV: None},
    layouts=("qk-norm",),
    cannot_run=_NO_QK_NORM,
)


def _mpt_qk_norms(block: Block) -> Iterator[Slot]:
    """The query norm turns both norms on."""
    is_normed = block.chooses("qk-norm", "attn_q_norm.weight")
    block.lacks_graph(is_normed, "attn_q_norm.weight", _NO_QK_NORM)
    need = OPTIONAL if is_normed else TOLERATED
    if is_normed or block.has("attn_q_norm.bias"):
        yield from b.norms(block, "attn_q_norm", need=need, bias=need)
    yield from b.norms(block, "attn_k_norm", need=need, bias=need)


@architecture(
    "mpt",
    keys=[k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING, k.CLAMP_KQV, k.MAX_ALIBI_BIAS],
    variants=[_QK_NORM],
    rotates=b.never,
)
def mpt(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=RARE)
    yield b.position_table(model, need=RARE)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=RARE)
        yield from b.fused_qkv(block, bias=RARE)
        yield from b.linear(block, "attn_output", block.embd, block.embd, bias=RARE)
        yield from _mpt_qk_norms(block)
        yield from b.ffn(block, bias=RARE)
        yield block.tensor("ffn.act.scales", block.ff, need=RARE)
