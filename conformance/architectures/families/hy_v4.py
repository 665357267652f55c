"""Hunyuan V4."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    REQUIRED,
    ModelView,
    Slot,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import f32, sized

WRITE_MAGNITUDE = f32("hyper_connection.magnitude", 2.0)


def _is_sparse(model: ModelView) -> int:
    return model[k.INDEXER_TOP_K]


@architecture(
    "hy_v4",
    keys=[
        k.RMS_EPSILON,
        *k.MLA,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.UNCHECKED_GATING,
        k.SWIGLU_CLAMP_EXP,
        # This loader does not read it.
        k.YARN_LOG_MULTIPLIER.but(unread=True),
        k.HYPER_CONNECTION_COUNT.but(sample=sized(3, 4)),
        k.HYPER_CONNECTION_EPSILON,
        WRITE_MAGNITUDE,
        *(key.optional(0) for key in k.INDEXER),
        k.INDEXER_TYPES.optional(0, when=_is_sparse),
    ],
    variants=[*v.ENCODINGS, v.YARN, v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1})],
    unread=("*.attn_gate.scale", "output.scale"),
)
def hy_v4(model: ModelView) -> Iterator[Slot]:
    if _is_sparse(model):
        model.require(model[k.INDEXER_HEAD_COUNT], k.INDEXER_HEAD_COUNT, "above 0")
        model.require(model[k.INDEXER_KEY_LENGTH] > model.rope_length, k.INDEXER_KEY_LENGTH, "above the RoPE length")
        model.require(model[k.INDEXER_TYPES][:1] == (1,), k.INDEXER_TYPES, "an indexer in block 0")
    yield from b.embeddings(model, output=REQUIRED)
    yield from b.hyper_connection_head(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.hyper_connections(block, mixing=False)
        yield from b.latent_attention(block)
        yield block.weight("attn_sinks", block.heads)
        yield block.weight("attn_gate", block.embd, block.heads * model[k.VALUE_LENGTH_MLA])
        if block[k.INDEXER_TYPES]:
            yield from b.indexer(block)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL)
