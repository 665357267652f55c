"""Diffusion language models: Dream, LLaDA and RND1."""

from collections.abc import Iterator

from .. import OPTIONAL, RARE, REQUIRED, Block, ModelView, Run, Slot, architecture
from .. import blocks as b
from .. import keys as k

# The loader turns causal attention off, whatever the file says.
_KEYS = (k.RMS_EPSILON, k.FULL_ROPE, k.CAUSAL.but(inert=True))
_DIFFUSION = Run(fed="whole")
_EXPERTS = (*k.EXPERTS, k.OPTIONAL_EXPERT_WIDTH)


@architecture("dream", keys=[*_KEYS, *k.HEADS_FILL_EMBEDDING], run=_DIFFUSION, unread=("output.bias",))
def dream(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output_bias=RARE)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.square_attention(block, qkv_bias=OPTIONAL)
        yield from b.gated_ffn(block)


@architecture("llada", keys=_KEYS, run=_DIFFUSION, unread=("*.attn_output.bias", "*.ffn_*.bias"))
def llada(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    yield b.rope_frequencies(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, output_bias=RARE)
        yield from b.gated_ffn(block, bias=RARE)


def _expert_block(block: Block, width: int | None = None) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.attention(block, kv_length=block.value_length, width=width)
    yield from b.qk_norms(block)
    yield from b.experts(block, b.expert_width(block))


@architecture("llada-moe", keys=[*_KEYS, *_EXPERTS, *k.HEADS_FILL_EMBEDDING], run=_DIFFUSION)
def llada_moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from _expert_block(block, model.embd)


@architecture("rnd1", keys=[*_KEYS, *_EXPERTS], run=_DIFFUSION)
def rnd1(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _expert_block(block)
