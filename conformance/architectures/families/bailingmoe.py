"""The three generations of Ling and Ring."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, UNUSED_MTP, Block, ModelView, Mtp, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import flag, zero_means


@architecture("bailingmoe", keys=[k.RMS_EPSILON, k.FULL_ROPE, *k.ROUTED_AND_SHARED_EXPERTS])
def bailingmoe(model: ModelView) -> Iterator[Slot]:
    # The loader takes the RoPE length for the head size, and makes no dense block whatever the file says.
    width, kv_width = model.heads * model.rope_length, model.kv_heads * model.rope_length
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.qkv(block, width, kv_width, kv_width)
        yield block.weight("attn_output", width, block.embd)
        yield from b.experts(block)
        yield from b.shared_experts(block, block.expert_ff * model[k.EXPERT_SHARED_COUNT])


def _bailingmoe2_block(block: Block) -> Iterator[Slot]:
    model = block.model
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.fused_qkv(block)
    yield block.weight("attn_output", block.heads * block.key_length, block.embd)
    yield from b.qk_norms(block)
    shared = (model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH] or block.expert_ff) * model[k.EXPERT_SHARED_COUNT]
    # The loader asks for the shared experts even if they have no width.
    yield from b.dense_or_routed(block, router_bias=OPTIONAL, shared=shared or None)
    if block.mtp:
        yield from b.nextn(block)
        yield from b.norms(block, "layer_output_norm")


@architecture(
    "bailingmoe2",
    keys=[
        k.RMS_EPSILON,
        *k.HEADS_FILL_EMBEDDING,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
        k.EXPERT_GATING_FUNC,
    ],
    mtp=UNUSED_MTP,
)
def bailingmoe2(model: ModelView) -> Iterator[Slot]:
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.all_blocks:
        yield from (slot.but(loaded=not block.mtp) for slot in _bailingmoe2_block(block))


def _default_shared_width(model: ModelView) -> int:
    return model.expert_ff * max(model[k.EXPERT_SHARED_COUNT], 1)


@architecture(
    "bailingmoe3",
    keys=[
        k.RMS_EPSILON,
        *k.MLA,
        k.Q_LORA_RANK.optional(0),
        k.RECURRENT_THEN_LATENT,
        k.SSM_CONV_KERNEL,
        k.KDA_HEAD_DIM,
        flag("kda.safe_gate", False, True, use=Use.PINNED, choices=(True,)),
        k.KDA_GATE_LOWER_BOUND.mandatory(),
        *k.OPTIONAL_MROPE,
        *k.ROUTED_AND_SHARED_EXPERTS,
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH.but(meaning=zero_means(_default_shared_width)),
        k.EXPERT_GATING_FUNC,
        k.SWIGLU_CLAMP_EXP,
        k.SWIGLU_CLAMP_SHEXP,
    ],
    variants=[v.UNUSED_FUSED_QKV],
    mtp=Mtp(),
    unread=("*.attn_*.scale", "*.ssm_beta.scale", "*.eh_proj.scale", "output.scale"),
)
def bailingmoe3(model: ModelView) -> Iterator[Slot]:
    model.require(model[k.KDA_GATE_LOWER_BOUND] < 0, k.KDA_GATE_LOWER_BOUND, "below 0")
    yield from b.embeddings(model)
    for block in model.all_blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if block.mtp or block[k.HEAD_COUNT_KV]:
            yield from b.latent_attention(block, split=True)
            yield block.weight("attn_gate", block.embd, block.heads)
        else:
            yield from b.delta_attention(block, full_rank={"f": "ssm_f_a", "g": "ssm_g_a"}, column_decay=True)
            b.lacks_fused_qkv(block)
        if not block.mtp and block.index < model[k.LEADING_DENSE_BLOCK_COUNT]:
            yield from b.gated_ffn(block)
        else:
            yield from b.experts(block, router_bias=REQUIRED)
            yield from b.shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH])
        if block.mtp:
            yield from b.nextn(block, embedding=None, head=None, head_norm=None)
            yield from b.norms(block, "layer_output_norm")
