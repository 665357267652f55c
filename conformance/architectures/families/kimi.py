"""Kimi Linear and Kimi K3: delta attention blocks between latent attention blocks."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, TOLERATED, UNCHECKED, Block, Fill, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled, f32, sized, u32

_NEEDS_INDEXER = "the graph asserts that some block selects tokens"

_NEEDS_SPLIT = "the graph asserts that the KV up-projection is split"

_NEEDS_Q_LATENT = "the graph asserts that the query has a latent"

_LATENT_LENGTH = u32("expert_latent_length", sized(40, 160), 0)
RESIDUAL_BLOCK_SIZE = u32("attn_res.block_size", 2)
GATE_CAP = f32("activation.situ_beta", 4.0)
UP_CAP = f32("activation.situ_linear_beta", 25.0)

_KEYS = (
    k.RMS_EPSILON,
    *(key for key in k.MLA if key is not k.Q_LORA_RANK),
    k.RECURRENT_THEN_LATENT,
    k.SSM_CONV_KERNEL,
    k.KDA_HEAD_DIM,
    *k.EXPERTS,
    k.EXPERT_FEED_FORWARD_LENGTH,
    k.EXPERT_SHARED_COUNT,
    k.LEADING_DENSE_BLOCK_COUNT,
    k.EXPERT_WEIGHTS_SCALE,
    k.EXPERT_GATING_FUNC,
)
_K3_KEYS = (
    *_KEYS,
    k.BLOCK_COUNT.but(sample=3),
    k.Q_LORA_RANK.optional(0),
    # The loader puts the KV rank in its place.
    k.VALUE_LENGTH.but(sample=lambda model: model[k.KV_LORA_RANK], inert=True),
    k.KDA_GATE_LOWER_BOUND,
    k.EXPERT_WEIGHTS_NORM,
    _LATENT_LENGTH,
    RESIDUAL_BLOCK_SIZE,
    GATE_CAP,
    UP_CAP,
)

# Without MLA head sizes the cache holds whole heads, as one KV up-projection needs.
_UNSPLIT_KV = Variant(
    "unsplit-kv",
    {k.KEY_LENGTH_MLA: 0, k.VALUE_LENGTH_MLA: 0, k.HEAD_COUNT_KV: cycled(0, 4), k.KEY_LENGTH: 18},
    layouts=("unsplit-kv",),
)
_UNREAD = ("*.attn_[qkv].scale", "*.ssm_beta.scale", "output.scale")
_K3_UNREAD = (
    "*.attn_*.scale",
    *_UNREAD,
    "*_gate.scale",
    "*_up.scale",
    "*_down.scale",
    "*_shexp.scale",
    "blk.0.attn_res_score.weight",
)
_NO_SHARED_COUNT = Variant("no-shared-count", {k.EXPERT_SHARED_COUNT: 0})
_K3_VARIANTS = (v.UNUSED_FUSED_QKV, _NO_SHARED_COUNT, Variant("plain-residuals", {RESIDUAL_BLOCK_SIZE: 0}))


def _is_split(block: Block) -> bool:
    return not block.chooses("unsplit-kv", "attn_kv_b.weight")


def _is_dense(block: Block) -> bool:
    return block.index < block.model[k.LEADING_DENSE_BLOCK_COUNT]


def _shared_experts(block: Block) -> Iterator[Slot]:
    return b.shared_experts(block, block.expert_ff * max(block.model[k.EXPERT_SHARED_COUNT], 1))


@architecture("kimi-linear", keys=_KEYS, variants=[_UNSPLIT_KV, _NO_SHARED_COUNT], unread=_UNREAD, rotates=b.never)
def kimi_linear(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if block[k.HEAD_COUNT_KV]:
            yield from b.latent_attention(block, split=_is_split(block))
        else:
            yield from b.delta_attention(block, column_decay=True)
        yield from b.dense_or_routed(block, router_bias=REQUIRED, shared=0)
        if not _is_dense(block):
            yield from b.with_need(UNCHECKED, _shared_experts(block))


def _gated_latent_attention(block: Block) -> Iterator[Slot]:
    model = block.model
    q_rank = 0 if block.chooses("single-q", "attn_q.weight") else model[k.Q_LORA_RANK]
    value_length = model[k.VALUE_LENGTH_MLA if b.has_latent_heads(model) else k.KV_LORA_RANK]
    yield from b.latent_attention(block, q_rank=q_rank, value_length=value_length, split=_is_split(block))
    yield block.weight("attn_gate", block.embd, block.heads * value_length, need=OPTIONAL)


def _latent_experts(block: Block) -> Iterator[Slot]:
    """Routed experts that may work at a width of their own, beside optional shared ones."""
    latent = block.model[_LATENT_LENGTH]
    yield from b.router(block, bias=REQUIRED)
    yield from b.gate_up_experts(block, block.expert_ff, embd=latent or block.embd)
    yield block.weight("ffn_down_exps", block.expert_ff, latent or block.embd, block.model.experts)
    if latent:
        yield block.weight("ffn_routed_down", block.embd, latent)
        yield block.weight("ffn_routed_up", latent, block.embd)
        yield block.weight("ffn_routed_norm", latent, need=OPTIONAL)
    gate, *others = _shared_experts(block)
    yield gate.but(need=OPTIONAL)
    yield from b.with_need(UNCHECKED if block.has(gate.local_name) else TOLERATED, others)


@architecture("kimi-k3", keys=_K3_KEYS, variants=[*_K3_VARIANTS, _UNSPLIT_KV], unread=_K3_UNREAD, rotates=b.never)
def kimi_k3(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    if model[RESIDUAL_BLOCK_SIZE]:
        yield model.weight("output_res_score", model.embd, fill=Fill.MATRIX)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if model[RESIDUAL_BLOCK_SIZE]:
            yield from (block.weight(f"{part}_res_score", block.embd, fill=Fill.MATRIX) for part in ("attn", "ffn"))
        if block[k.HEAD_COUNT_KV]:
            yield from _gated_latent_attention(block)
        else:
            yield from b.delta_attention(block, full_rank={"g": "ssm_g"})
            b.lacks_fused_qkv(block)
        yield from b.gated_ffn(block) if _is_dense(block) else _latent_experts(block)


@architecture(
    "kimi-k31",
    keys=[
        *_K3_KEYS,
        k.Q_LORA_RANK.optional(0, use=Use.MINIMAL),
        k.NORM_EPSILON.optional(1e-5),
        *k.INDEXER,
        k.INDEXER_TYPES.but(sample=cycled(1, 1, 0, main=True)),
    ],
    variants=[
        *_K3_VARIANTS,
        v.UNIFORM_ARRAYS.but({k.INDEXER_TYPES: 1}),
        Variant("no-indexer", {k.INDEXER_TOP_K: 0}, cannot_run=_NEEDS_INDEXER),
        _UNSPLIT_KV.but(cannot_run=_NEEDS_SPLIT),
        Variant("single-q", layouts=("single-q",), cannot_run=_NEEDS_Q_LATENT),
    ],
    unread=_K3_UNREAD,
    rotates=b.never,
)
def kimi_k31(model: ModelView) -> Iterator[Slot]:
    is_sparse = model[k.INDEXER_TOP_K]
    for key in (k.INDEXER_HEAD_COUNT, k.INDEXER_KEY_LENGTH, k.Q_LORA_RANK):
        model.require(model[key] or not is_sparse, key, "above 0, for the indexer")
    model.lacks_graph(not is_sparse, k.INDEXER_TOP_K, _NEEDS_INDEXER)
    yield from kimi_k3(model)
    for block in model.blocks:
        if block[k.HEAD_COUNT_KV]:
            block.lacks_graph(block.has("attn_kv_b.weight"), "attn_kv_b.weight", _NEEDS_SPLIT)
            block.lacks_graph(block.has("attn_q.weight"), "attn_q.weight", _NEEDS_Q_LATENT)
        if is_sparse and block[k.HEAD_COUNT_KV] and block[k.INDEXER_TYPES]:
            yield from b.indexer(block)
