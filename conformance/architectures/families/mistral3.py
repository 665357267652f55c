"""Mistral 3, which Voxtral Realtime also uses."""

from collections.abc import Iterator

from .. import RARE, Block, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import u32

DELAY = u32("realtime_delay_tokens", 6, 0, use=Use.NAMED)
# The temperature rises only past the original context.
_TEMPERATURE = Variant("temperature", {k.TEMPERATURE_SCALE: 0.125, k.ROPE_SCALING_ORIGINAL_CONTEXT: 7})
_YARN_RAMP = v.YARN.but({k.YARN_BETA_FAST: 8.0}, name="yarn-ramp")


def _adaptive_norm(block: Block) -> Iterator[Slot]:
    """Scales the feed-forward input by a function of the transcription delay."""
    if block.chooses("adaptive-norm", "ffn_norm_ada_down.weight"):
        rank = block.measure("ffn_norm_ada_down.weight", 1, 32)
        yield block.weight("ffn_norm_ada_down", block.embd, rank)
        yield block.weight("ffn_norm_ada_up", rank, block.embd)


@architecture(
    "mistral3",
    keys=[
        k.RMS_EPSILON,
        k.FULL_ROPE,
        k.TEMPERATURE_SCALE.but(use=Use.ALL_KEYS),
        k.YARN_BETA_FAST,
        k.YARN_BETA_SLOW,
        k.YARN_LOG_MULTIPLIER,
        DELAY,
    ],
    variants=[
        v.MOE,
        v.LONGROPE,
        v.LONGROPE_SHORT,
        _TEMPERATURE,
        _YARN_RAMP,
        Variant("adaptive-norm", {DELAY: DELAY.sample}, layouts=("adaptive-norm",)),
    ],
)
def mistral3(model: ModelView) -> Iterator[Slot]:
    if model[k.TEMPERATURE_SCALE]:
        original = k.ROPE_SCALING_ORIGINAL_CONTEXT
        model.require(model[original], original, "above 0, for the attention temperature")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, output_bias=RARE)
        yield from _adaptive_norm(block)
        yield from b.dense_or_experts(block)
