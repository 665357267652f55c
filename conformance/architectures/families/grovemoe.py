"""GroveMoE: each group of experts shares one small expert."""

from collections.abc import Iterator

from .. import REQUIRED, ModelView, Run, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from ..key import f32, sized, u32

_CHUNK_WIDTH = u32("expert_chunk_feed_forward_length", sized(12, 32), 0)
EXPERTS_PER_GROUP = u32("experts_per_group", 2)
GROUP_SCALE = f32("expert_group_scale", 0.375)


@architecture(
    "grovemoe",
    keys=[
        k.RMS_EPSILON,
        k.FULL_ROPE,
        *k.EXPERTS,
        # With more routing groups, the graph splits the scores of all experts by the number of small ones, and aborts.
        k.EXPERT_GROUP_COUNT.but(sample=1),
        k.EXPERT_FEED_FORWARD_LENGTH,
        _CHUNK_WIDTH,
        EXPERTS_PER_GROUP,
        GROUP_SCALE,
    ],
    variants=[Variant("derived-widths", {k.EXPERT_FEED_FORWARD_LENGTH: 0, _CHUNK_WIDTH: None})],
    # The graph picks as many groups as experts.
    run=Run(to_use_every_expert={EXPERTS_PER_GROUP: 1}),
)
def grovemoe(model: ModelView) -> Iterator[Slot]:
    model.assume(model[k.EXPERT_GROUP_COUNT] <= 1, k.EXPERT_GROUP_COUNT, "at most 1")
    model.require(model.experts_used, k.EXPERT_USED_COUNT, "above 0")
    model.require(model[EXPERTS_PER_GROUP], EXPERTS_PER_GROUP, "above 0")
    width, groups = model[_CHUNK_WIDTH] or model.key_length, model.experts // model[EXPERTS_PER_GROUP]
    model.assume(model.experts_used <= groups, k.EXPERT_USED_COUNT, f"at most the {groups} groups of experts")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, kv_length=block.value_length, qk_norm=REQUIRED)
        yield from b.experts(block, b.expert_width(block))
        yield block.weight("ffn_gate_chexps", block.embd, width, groups)
        yield block.weight("ffn_up_chexps", block.embd, width, groups)
        yield block.weight("ffn_down_chexps", width, block.embd, groups)
