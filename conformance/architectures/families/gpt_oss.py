"""gpt-oss."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture(
    "gpt-oss",
    keys=[
        k.RMS_EPSILON,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH,
        k.SLIDING_WINDOW,
        *k.sliding_keys(2),
        k.FULL_ROPE,
        *k.SAME_SLIDING_HEADS,
        *k.UNREAD_YARN_RAMP,
    ],
    variants=[
        Variant("sliding-period", {k.SLIDING_WINDOW_PATTERN: 3, k.BLOCK_COUNT: 3}),
        v.YARN_RAMP,
    ],
)
def gpt_oss(model: ModelView) -> Iterator[Slot]:
    # The loader takes the RoPE length for the head size.
    queries, keys = model.heads * model.rope_length, model.kv_heads * model.rope_length
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "post_attention_norm")
        yield from b.qkv(block, queries, keys, keys, bias=OPTIONAL)
        yield from b.linear(block, "attn_output", queries, block.embd, bias=REQUIRED)
        yield block.weight("attn_sinks", block.heads)
        for weight in b.experts(block):
            yield weight
            yield block.bias(weight.local_name.removesuffix(".weight"), *weight.shape[1:])
