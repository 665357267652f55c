"""StarCoder2, and other models with RoPE, layer norms and an ungated feed-forward network."""

from collections.abc import Iterator

from .. import OPTIONAL, RARE, REQUIRED, ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


def _square_blocks(model: ModelView) -> Iterator[Slot]:
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.square_attention(block, qkv_bias=OPTIONAL, output_bias=REQUIRED)
        yield from b.ffn(block, bias=REQUIRED)


@architecture("starcoder2", keys=[k.NORM_EPSILON, *k.SQUARE_HEADS])
def starcoder2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=REQUIRED)
    yield from _square_blocks(model)


@architecture(
    "codeshell", keys=[k.NORM_EPSILON, *k.SQUARE_HEADS], variants=[v.TIED.but(exclude=("token_embd.weight",))]
)
def codeshell(model: ModelView) -> Iterator[Slot]:
    # Tied the other way round: the head stands in for the embedding.
    yield model.weight("token_embd", model.embd, model.vocab, need=OPTIONAL)
    yield from b.norms(model, "output_norm", bias=REQUIRED)
    yield from b.output_head(model, need=REQUIRED)
    yield from _square_blocks(model)


@architecture("jais2", keys=[k.NORM_EPSILON, k.FULL_ROPE])
def jais2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.attention(block, qkv_bias=OPTIONAL, output_bias=REQUIRED)
        yield from b.ffn(block, bias=REQUIRED)


@architecture("nemotron", keys=[k.NORM_EPSILON], tokenizer="spm")
def nemotron(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", bias=REQUIRED)
        yield from b.attention(block, kv_length=block.value_length, output_bias=RARE)
        yield from b.ffn(block, bias=RARE)
