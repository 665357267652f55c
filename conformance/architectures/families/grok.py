"""Grok, DBRX and Arctic: early mixtures of experts."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, TOLERATED, UNCHECKED, Block, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import f32

# Despite its name, it scales the attention scores.
SCORE_SCALE = f32("attention.output_scale", 0.25, 0.08838834764831845)
ROUTER_SOFTCAPPING = f32("router_logit_softcapping", 1.5, 30.0)
YARN_EXTRAPOLATION = f32("rope.scaling.yarn_ext_factor", 0.5, -1.0, use=Use.ALL_KEYS)


def _optional_dense_ffn(block: Block) -> Iterator[Slot]:
    """The up projection turns it on."""
    yield block.weight("ffn_up", block.embd, block.ff, need=OPTIONAL)
    need = UNCHECKED if block.has("ffn_up.weight") else TOLERATED
    yield block.weight("ffn_gate", block.embd, block.ff, need=need)
    yield block.weight("ffn_down", block.ff, block.embd, need=need)


# The defaults are the constants of Grok-1, whose files have none of these keys.
@architecture(
    "grok",
    keys=[
        k.RMS_EPSILON,
        *k.SQUARE_HEADS,
        *k.EXPERTS,
        k.EXPERT_FEED_FORWARD_LENGTH.optional(0),
        k.LOGIT_SCALE.optional(0.5773502691896257),
        k.EMBEDDING_SCALE.optional(78.38367176906169),
        SCORE_SCALE,
        k.ATTENTION_LOGIT_SOFTCAPPING.optional(30.0),
        ROUTER_SOFTCAPPING,
        k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
        k.TEMPERATURE_LENGTH,
        YARN_EXTRAPOLATION,
        f32("rope.scaling.yarn_attn_factor", 1.125, 1.0, use=Use.ALL_KEYS),
        k.YARN_BETA_FAST.optional(8.0),
        k.YARN_BETA_SLOW,
    ],
    variants=[v.YARN],
    tokenizer="spm",
)
def grok(model: ModelView) -> Iterator[Slot]:
    model.assume(model[k.ATTENTION_LOGIT_SOFTCAPPING], k.ATTENTION_LOGIT_SOFTCAPPING, "not 0")
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    yield from b.embeddings(model)
    for block in model.blocks:
        is_old = block.chooses("layer-output-norm", "layer_output_norm.weight")
        yield from b.norms(block, "attn_norm", "attn_output_norm", "ffn_norm")
        yield from b.norms(block, "layer_output_norm" if is_old else "post_ffw_norm")
        yield from b.square_attention(block)
        yield from _optional_dense_ffn(block)
        yield from b.unchecked_gate_experts(block, block.expert_ff or block.ff)


@architecture("dbrx", keys=[k.NORM_EPSILON, *k.SQUARE_HEADS, *k.EXPERTS, k.CLAMP_KQV.mandatory()])
def dbrx(model: ModelView) -> Iterator[Slot]:
    model.require(model.experts, k.EXPERT_COUNT, "above 0")
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "attn_output_norm")
        yield from b.fused_qkv(block)
        yield block.weight("attn_output", block.embd, block.embd)
        yield from b.experts(block, block.ff)


@architecture(
    "arctic",
    keys=[k.RMS_EPSILON, *k.SQUARE_HEADS, *k.EXPERTS],
    variants=[Variant("top-1", {k.EXPERT_USED_COUNT: 1})],
    tokenizer="spm",
)
def arctic(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", "ffn_norm_exps")
        yield from b.square_attention(block)
        yield from b.gated_ffn(block, block.embd)
        yield from b.experts(block, block.ff)
