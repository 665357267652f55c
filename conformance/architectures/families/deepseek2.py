"""DeepSeek V2, V3 and V3.2, and the models that share their latent attention."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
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
from ..key import zero_means


def _is_lite(model: ModelView) -> bool:
    """The loader knows the models without a query rank by their size."""
    blocks = model.main_block_count
    return blocks in (26, 27) or (blocks, model[k.STATED_VOCAB_SIZE]) == (48, 128256)


def _default_gating(model: ModelView) -> int:
    is_glm_lite = model.main_block_count in (47, 48) and model[k.STATED_VOCAB_SIZE] == 154880
    return k.SIGMOID if is_glm_lite else k.SOFTMAX


# Files from before MLA was cached as a latent: ordinary heads, and one KV up-projection.
UNSPLIT_KV = Variant(
    "unsplit-kv",
    {k.KEY_LENGTH_MLA: None, k.VALUE_LENGTH_MLA: None, k.HEAD_COUNT_KV: 4, k.KEY_LENGTH: 18, k.VALUE_LENGTH: 14},
)
SINGLE_Q = Variant("single-q", {k.Q_LORA_RANK: 0})
_LITE = v.MINIMAL.but({k.BLOCK_COUNT: 27}, name="lite")
# DeepSeek V2 has softmax scores and ranks its groups of experts otherwise than V3.
_V2_GROUPS = Variant(
    "v2-groups", {k.EXPERT_GATING_FUNC: k.SOFTMAX, k.EXPERT_GROUP_COUNT: 2, k.EXPERT_GROUP_USED_COUNT: 1}
)
_YARN = (v.YARN.but({k.YARN_LOG_MULTIPLIER: 0.1}), v.YARN.but({}, name="yarn-without-multiplier"))

_KEYS = (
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
)


def _require_unrotated_part(model: ModelView) -> None:
    length = model[k.KEY_LENGTH_MLA] if b.has_latent_heads(model) else model.key_length
    model.require(model.rope_length < length, k.ROPE_DIMENSION_COUNT, f"below the key length, {length}")


@architecture(
    "mistral4", keys=_KEYS, variants=[UNSPLIT_KV, SINGLE_Q, _LITE], mtp=Mtp(drafts=0), unread=("output.scale",)
)
@architecture(
    "deepseek2",
    # This loader does not read YaRN's betas.
    keys=[*_KEYS, k.YARN_BETA_FAST.but(sample=8.0, unread=True), k.YARN_BETA_SLOW.but(unread=True)],
    variants=[*v.ENCODINGS, *_YARN, UNSPLIT_KV, SINGLE_Q, _LITE, _V2_GROUPS],
    mtp=Mtp(),
    unread=("output.scale",),
)
def deepseek2(model: ModelView) -> Iterator[Slot]:
    if model[k.TEMPERATURE_SCALE]:
        model.assume(model[k.TEMPERATURE_LENGTH], k.TEMPERATURE_LENGTH, "above 0, beside a temperature scale")
    _require_unrotated_part(model)
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.latent_attention(block)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL, fusable=True)
        yield from b.nextn(block)


@architecture(
    "deepseek32",
    keys=[
        k.RMS_EPSILON,
        *k.MLA,
        *k.INDEXER,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.EXPERT_GATING_FUNC,
        k.OPTIONAL_SECTIONS,
        k.YARN_LOG_MULTIPLIER,
    ],
    mtp=Mtp(),
    unread=("output.scale",),
)
def deepseek32(model: ModelView) -> Iterator[Slot]:
    b.require_latent_heads(model)
    model.require(model[k.Q_LORA_RANK], k.Q_LORA_RANK, "above 0")
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.latent_attention(block)
        yield from b.unread(b.indexer(block)) if block.mtp else b.indexer(block)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL)
        yield from b.nextn(block)


@architecture(
    "xing4_0",
    keys=[
        k.RMS_EPSILON,
        k.STATED_VOCAB_SIZE,
        *k.MLA,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.gating(k.SOFTMAX),
        k.YARN_LOG_MULTIPLIER,
        k.HYPER_CONNECTION_COUNT.but(choices=(4,)),
        # As small as the real one, since the published implementations add it in different places.
        k.HYPER_CONNECTION_EPSILON.but(sample=1e-6),
        k.HYPER_CONNECTION_SINKHORN_ITERATIONS,
    ],
    mtp=Mtp(),
    unread=("output.scale",),
)
def xing4_0(model: ModelView) -> Iterator[Slot]:
    b.require_latent_heads(model)
    _require_unrotated_part(model)
    model.require(model[k.Q_LORA_RANK], k.Q_LORA_RANK, "above 0")
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if not block.mtp:
            yield from b.hyper_connections(block)
        yield from b.latent_attention(block)
        yield from b.dense_or_routed(block, router_bias=OPTIONAL, fusable=True)
        yield from b.nextn(block)
