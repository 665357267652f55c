"""DeepSeek V2 and V3."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    Mtp,
    Shape,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import zero_means


def _is_lite(model: Shape) -> bool:
    """The loader knows the models without a query rank by their size."""
    blocks = model.main_block_count
    return blocks in (26, 27) or (blocks, model[k.STATED_VOCAB_SIZE]) == (48, 128256)


def _default_gating(model: Shape) -> int:
    is_glm_lite = model.main_block_count in (47, 48) and model[k.STATED_VOCAB_SIZE] == 154880
    return k.SIGMOID if is_glm_lite else k.SOFTMAX


# Files from before MLA was cached as a latent: ordinary heads, and one KV up-projection.
UNSPLIT_KV = Variant(
    "unsplit-kv",
    {k.KEY_LENGTH_MLA: None, k.VALUE_LENGTH_MLA: None, k.HEAD_COUNT_KV: 4, k.KEY_LENGTH: 18, k.VALUE_LENGTH: 14},
)


@architecture(
    "deepseek2",
    keys=[
        k.RMS_EPSILON,
        k.STATED_VOCAB_SIZE,
        *k.MLA,
        k.Q_LORA_RANK.but(when=lambda model: not _is_lite(model)),
        k.KEY_LENGTH_MLA.optional(0, use=Use.MINIMAL),
        k.VALUE_LENGTH_MLA.optional(0, use=Use.MINIMAL),
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.gating(k.SOFTMAX).but(meaning=zero_means(_default_gating)),
        k.YARN_LOG_MULTIPLIER,
        k.TEMPERATURE_SCALE.but(use=Use.ALL_KEYS),
        k.TEMPERATURE_LENGTH.but(use=Use.ALL_KEYS),
    ],
    variants=[
        *v.ENCODINGS,
        v.YARN.but({k.YARN_LOG_MULTIPLIER: 0.1}),
        UNSPLIT_KV,
        Variant("single-q", {k.Q_LORA_RANK: 0}),
        v.MINIMAL.but({k.BLOCK_COUNT: 27}, name="lite"),
    ],
    mtp=Mtp(),
)
def deepseek2(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.latent_attention(block)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL, fusable=True)
        yield from b.nextn(block)
