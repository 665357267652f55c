"""Muse Glimmer and Muse Spark."""

from collections.abc import Iterator

from .. import REQUIRED, Block, ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import f32

POST_NORM_EPSILON = f32("post_norm_epsilon", 4e-2)
_KEYS = (k.RMS_EPSILON, *k.WINDOW, *k.SAME_SLIDING_HEADS, k.LOGIT_SCALE.mandatory())


def _gated_attention(block: Block) -> Iterator[Slot]:
    yield from b.attention(block, qk_norm=REQUIRED)
    yield block.weight("attn_gate", block.embd, block.heads * block.key_length)


@architecture(
    "muse-glimmer",
    keys=[*_KEYS, *k.sliding_keys(4), k.FINAL_LOGIT_SOFTCAPPING],
    variants=[
        v.SLIDING_ARRAY,
        v.INHERITED_ROPE,
        v.MINIMAL.but({k.BLOCK_COUNT: 5}, name="default-pattern"),
    ],
    rotates=b.if_sliding,
)
def muse_glimmer(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from _gated_attention(block)
        yield from b.gated_ffn(block)


@architecture(
    "muse-spark",
    keys=[
        *_KEYS,
        POST_NORM_EPSILON,
        k.ROPE_FREQ_BASE_SWA.mandatory(),
        k.FINAL_LOGIT_SOFTCAPPING.mandatory(),
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH.optional(0, use=Use.MINIMAL),
        k.MOE_LATENT_SIZE.mandatory(),
        k.EXPERT_WEIGHTS_SCALE.mandatory(),
        k.EXPERT_WEIGHTS_NORM.mandatory(),
        k.EXPERT_GATING_FUNC,
    ],
    rotates=b.if_sliding,
)
def muse_spark(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", "post_ffw_norm")
        yield from _gated_attention(block)
        for part in ("attn", "ffn"):
            yield block.weight(f"{part}_resid_alpha", block.embd)
            yield block.weight(f"{part}_resid_beta", block.embd)
        yield from b.latent_experts(block, block.expert_ff, router_bias=REQUIRED)
        yield from b.norms(block, "ffn_pre_exp_norm", "ffn_post_exp_norm", size=model[k.MOE_LATENT_SIZE])
