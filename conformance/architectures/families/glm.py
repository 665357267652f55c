"""GLM 4.5 and GLM 5."""

from collections.abc import Iterator

from .. import (
    F32_ONLY,
    OPTIONAL,
    RARE,
    REQUIRED,
    UNCHECKED,
    Block,
    ModelView,
    Mtp,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled, flag, u32

_NEEDS_TAIL = "tokens before the first whole pool attend to nothing"

_EXPERTS = (*k.ROUTED_AND_SHARED_EXPERTS, k.gating(k.SIGMOID))


@architecture(
    "glm4moe",
    keys=[k.RMS_EPSILON, *_EXPERTS, *k.OPTIONAL_MROPE],
    variants=[*v.ENCODINGS, v.YARN, v.NO_SHARED_EXPERTS],
    mtp=Mtp(),
)
def glm4moe(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.attention(block, qk_norm=OPTIONAL, qkv_bias=OPTIONAL)
        yield from b.dense_or_routed(block, router_bias=REQUIRED, shared=block.expert_ff * model[k.EXPERT_SHARED_COUNT])
        yield from b.nextn(block)


def _assume_first_indexer(model: ModelView) -> None:
    """A block without an indexer takes the last one's selection."""
    for block in [block for block in model.blocks if block[k.HEAD_COUNT_KV]][:1]:
        model.assume(block[k.INDEXER_TYPES], k.INDEXER_TYPES, "an indexer in the first attention block")


def _default_indexer_types(model: ModelView) -> tuple[int, ...]:
    """GLM 5.2, known by its context length, has an indexer in the first three blocks and then in every fourth."""
    is_5_2 = model[k.CONTEXT_LENGTH] >= 1 << 20
    blocks = range(model.main_block_count)
    return tuple(int(not is_5_2 or index < 2 or (index % 4 == 2 and index < 78)) for index in blocks)


@architecture(
    "glm-dsa",
    keys=[
        k.RMS_EPSILON,
        *_EXPERTS,
        *k.MLA,
        *k.INDEXER,
        k.INDEXER_TYPES.optional(_default_indexer_types),
        k.OPTIONAL_SECTIONS,
        # This loader does not read it.
        k.YARN_LOG_MULTIPLIER.but(unread=True),
    ],
    variants=[
        *v.ENCODINGS,
        v.YARN,
        v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1}),
        v.MINIMAL.but({k.CONTEXT_LENGTH: 1 << 20, k.BLOCK_COUNT: 7}, name="default-pattern"),
    ],
    mtp=Mtp(),
    unread=("output.scale",),
)
def glm_dsa(model: ModelView) -> Iterator[Slot]:
    _assume_first_indexer(model)
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.latent_attention(block)
        own_indexer = OPTIONAL if block.mtp else UNCHECKED if block[k.INDEXER_TYPES] else RARE
        indexer = b.with_need(own_indexer, b.indexer(block))
        yield from indexer if own_indexer is UNCHECKED else b.unread(indexer)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL)
        yield from b.nextn(block)


KPOOL = u32("attention.indexer.kpool", 2)
SELECT_TAIL = flag("attention.indexer.kpool_select_tail", False, True, use=Use.NAMED)


def _pooled_indexer(block: Block) -> Iterator[Slot]:
    length = block.model[k.INDEXER_KEY_LENGTH]
    yield from b.indexer(block)
    yield block.weight("indexer_compressor_gate", block.embd, length)
    yield block.weight("indexer_compressor_ape", length, block.model[KPOOL], full_precision=True, takes=F32_ONLY)


@architecture(
    "glm5-next",
    keys=[
        k.RMS_EPSILON,
        # Only the indexer has such a norm, and a small epsilon seldom changes what it picks.
        k.NORM_EPSILON.optional(0.0, sample=0.5),
        k.BLOCK_COUNT.but(sample=3),
        *_EXPERTS,
        k.SWIGLU_CLAMP_EXP,
        k.INHERITED_SHARED_CLAMP,
        *k.MLA,
        k.RECURRENT_THEN_LATENT,
        k.KEY_LENGTH.but(sample=lambda model: model[k.KV_LORA_RANK], use=Use.MINIMAL),
        k.VALUE_LENGTH.but(sample=lambda model: model[k.KV_LORA_RANK], inert=True),
        k.ROPE_DIMENSION_COUNT.but(sample=0, use=Use.MINIMAL),
        k.SSM_CONV_KERNEL,
        k.KDA_HEAD_DIM,
        k.KDA_GATE_LOWER_BOUND,
        *k.INDEXER,
        k.INDEXER_TYPES.but(sample=cycled(1, 1, 0, main=True)),
        KPOOL,
        SELECT_TAIL,
        k.HYPER_CONNECTION_COUNT.but(choices=(4,)),
        k.HYPER_CONNECTION_EPSILON,
        k.HYPER_CONNECTION_SINKHORN_ITERATIONS,
    ],
    variants=[
        *v.ENCODINGS,
        v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1}),
        Variant("no-tail", {SELECT_TAIL: False}, cannot_run=_NEEDS_TAIL),
        v.UNUSED_FUSED_QKV,
    ],
    mtp=Mtp(),
    unread=("*.attn_*.scale", "*.ssm_beta.scale", "output.scale"),
    rotates=b.never,
)
def glm5_next(model: ModelView) -> Iterator[Slot]:
    model.lacks_graph(not model[SELECT_TAIL], SELECT_TAIL, _NEEDS_TAIL)
    _assume_first_indexer(model)
    pool = model[KPOOL]
    model.require(pool > 1 and model[k.INDEXER_TOP_K] % pool == 0, KPOOL, "above 1, and a divisor of top_k")
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if not block.mtp:
            yield from b.hyper_connections(block)
        if block[k.HEAD_COUNT_KV]:
            yield from b.latent_attention(block)
            indexer = _pooled_indexer(block)
            yield from indexer if block.mtp or block[k.INDEXER_TYPES] else b.unread(b.with_need(RARE, indexer))
        else:
            yield from b.delta_attention(block)
            b.lacks_fused_qkv(block)
        width = block[k.EXPERT_FEED_FORWARD_LENGTH]
        yield from b.dense_or_routed(block, width, router_bias=REQUIRED)
        yield from b.nextn(block)
