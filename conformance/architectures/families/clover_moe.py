"""Clover: gated delta net blocks between gated attention blocks, with experts in all."""

from collections.abc import Iterator

from .. import ModelView, Slot, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


def _require_delta_net(model: ModelView) -> None:
    pattern = k.FULL_ATTENTION_INTERVAL if model.reads(k.FULL_ATTENTION_INTERVAL) else k.RECURRENT_LAYERS
    recurrent = model[k.RECURRENT_LAYERS]
    model.require(any(recurrent) and not all(recurrent), pattern, "both recurrent and attention blocks")
    for key in k.SSM:
        model.require(model[key], key, "above 0")
    heads = model[k.SSM_TIME_STEP_RANK]
    model.require(heads % model[k.SSM_GROUP_COUNT] == 0, k.SSM_GROUP_COUNT, f"a divisor of time_step_rank, {heads}")
    inner = heads * model[k.SSM_STATE_SIZE]
    model.require(model[k.SSM_INNER_SIZE] == inner, k.SSM_INNER_SIZE, f"state_size times time_step_rank, {inner}")


@architecture(
    "clover_moe",
    keys=[
        k.RMS_EPSILON,
        *k.DELTA_NET,
        *k.REQUIRED_INTERVAL,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_SHARED_COUNT,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH.mandatory(when=lambda model: model[k.EXPERT_SHARED_COUNT]),
    ],
    variants=[v.RECURRENT_ARRAY, v.PER_LAYER_EXPERTS, v.NO_SHARED_EXPERTS],
)
def clover_moe(model: ModelView) -> Iterator[Slot]:
    b.require_square_heads(model)
    _require_delta_net(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.delta_net(block) if block[k.RECURRENT_LAYERS] else b.gated_attention(block)
        yield from b.experts(block, block[k.EXPERT_FEED_FORWARD_LENGTH], fusable=True)
        if model[k.EXPERT_SHARED_COUNT]:
            yield from b.gated_shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH])
