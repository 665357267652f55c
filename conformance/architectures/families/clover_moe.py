"""Clover: gated delta net blocks between gated attention blocks, with experts in all."""

from collections.abc import Iterator

from .. import Fill, Shape, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import Ints
from .arcee import require_square_heads
from .maple import PER_LAYER_EXPERTS
from .qwen35 import gated_attention


def _recurrent_by_interval(model: Shape) -> Ints:
    interval = model[k.FULL_ATTENTION_INTERVAL]
    model.require(interval, k.FULL_ATTENTION_INTERVAL, "above 0")
    return tuple(int((index + 1) % interval != 0) for index in range(model.block_count))


def _require_delta_net(model: Shape) -> None:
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
        k.RECURRENT_LAYERS.optional(_recurrent_by_interval),
        k.FULL_ATTENTION_INTERVAL.mandatory(),
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.EXPERT_SHARED_COUNT,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH.mandatory(when=lambda model: model[k.EXPERT_SHARED_COUNT]),
    ],
    variants=[v.RECURRENT_ARRAY, PER_LAYER_EXPERTS, Variant("no-shared-experts", {k.EXPERT_SHARED_COUNT: 0})],
)
def clover_moe(model: Shape) -> Iterator[Slot]:
    require_square_heads(model)
    _require_delta_net(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.delta_net(block) if block[k.RECURRENT_LAYERS] else gated_attention(block)
        yield from b.experts(block, block[k.EXPERT_FEED_FORWARD_LENGTH], fusable=True)
        if model[k.EXPERT_SHARED_COUNT]:
            yield block.weight("ffn_gate_inp_shexp", block.embd, fill=Fill.MATRIX)
            yield from b.shared_experts(block, model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH])
