"""gpt-oss."""

from collections.abc import Iterator
from typing import Any

from .. import OPTIONAL, REQUIRED, Key, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v

# The converter writes these, and this loader reads none of them.
_RAMP: tuple[Key[Any], ...] = (
    k.YARN_TRUNCATE,
    *(beta.but(use=Use.NAMED, inert=True) for beta in (k.YARN_BETA_FAST, k.YARN_BETA_SLOW)),
)
# With this original context, neither end of the ramp is cut off at the first pair.
_YARN_RAMP = v.YARN.but({k.ROPE_SCALING_ORIGINAL_CONTEXT: 512, **{key: key.sample for key in _RAMP}}, name="yarn-ramp")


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
        *_RAMP,
    ],
    variants=[
        Variant("sliding-period", {k.SLIDING_WINDOW_PATTERN: 3, k.BLOCK_COUNT: 3}),
        _YARN_RAMP,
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
