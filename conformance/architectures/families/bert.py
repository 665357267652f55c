"""BERT encoders."""

from collections.abc import Iterator

from .. import (
    EMBEDDER,
    OPTIONAL,
    RARE,
    REQUIRED,
    Shape,
    Slot,
    Use,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture(
    "bert",
    keys=[
        k.NORM_EPSILON,
        *k.HEADS_FILL_EMBEDDING,
        k.CAUSAL.but(use=Use.PLAIN),
        k.POOLING_TYPE.but(use=Use.PLAIN),
        k.TOKEN_TYPE_COUNT.but(use=Use.MINIMAL),
    ],
    variants=v.ENCODINGS,
    tokenizer="wordpiece",
    run=EMBEDDER,
)
def bert(model: Shape) -> Iterator[Slot]:
    model.require(model[k.TOKEN_TYPE_COUNT], k.TOKEN_TYPE_COUNT, "above 0")
    yield model.weight("token_embd", model.embd, model.vocab)
    yield model.weight("token_types", model.embd, model[k.TOKEN_TYPE_COUNT], need=OPTIONAL)
    yield model.weight("position_embd", model.embd, model[k.CONTEXT_LENGTH])
    yield from b.norms(model, "token_embd_norm", bias=REQUIRED)
    yield from b.linear(model, "cls", model.embd, model.embd, need=RARE, bias=RARE)
    yield from b.linear(model, "cls.output", model.embd, k.class_count(model), need=RARE, bias=RARE)
    for block in model.blocks:
        yield from b.attention(block, width=block.embd, qkv_bias=OPTIONAL, output_bias=OPTIONAL)
        yield from b.ffn(block, bias=OPTIONAL)
        yield from b.norms(block, "attn_output_norm", "layer_output_norm", bias=REQUIRED)
