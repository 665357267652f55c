"""GPT-2, and the models that keep its fused, fully biased blocks."""

from collections.abc import Iterator

from .. import RARE, REQUIRED, Block, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import flag


def _biased_attention(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
    yield from b.fused_qkv(block, bias=REQUIRED)
    yield from b.linear(block, "attn_output", block.embd, block.embd, bias=REQUIRED)


def _blocks(model: ModelView) -> Iterator[Slot]:
    for block in model.blocks:
        yield from _biased_attention(block)
        yield from b.ffn(block, bias=REQUIRED)


_KEYS = (k.NORM_EPSILON, *k.HEADS_FILL_EMBEDDING)


@architecture("gpt2", keys=_KEYS, variants=v.ENCODINGS, rotates=b.never)
def gpt2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=REQUIRED, output_bias=RARE)
    yield b.position_table(model)
    yield from _blocks(model)


@architecture("starcoder", keys=_KEYS, rotates=b.never)
def starcoder(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=REQUIRED)
    yield b.position_table(model)
    yield from _blocks(model)


PARALLEL_RESIDUAL = flag("use_parallel_residual", True)


@architecture("gptneox", keys=[*_KEYS, PARALLEL_RESIDUAL], variants=[Variant("sequential", {PARALLEL_RESIDUAL: False})])
def gptneox(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    yield from _blocks(model)


@architecture("bloom", keys=_KEYS, rotates=b.never)
def bloom(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=REQUIRED)
    yield from b.norms(model, "token_embd_norm", bias=REQUIRED)
    yield from _blocks(model)


@architecture("jais", keys=[*_KEYS, k.MAX_ALIBI_BIAS], rotates=b.never)
def jais(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from _biased_attention(block)
        yield from b.gated_ffn(block, bias=REQUIRED)
