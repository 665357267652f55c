"""Gemma 3."""

from collections.abc import Iterator

from .. import (
    REQUIRED,
    Shape,
    Slot,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled

SANDWICH_NORMS = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")


def _has_window(model: Shape) -> int:
    return model[k.SLIDING_WINDOW]


@architecture(
    "gemma3",
    keys=[
        k.RMS_EPSILON,
        k.SLIDING_WINDOW.optional(0),
        k.sliding_period(6).but(when=_has_window),
        k.ROPE_FREQ_BASE_SWA.but(when=_has_window),
        k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
        *k.SAME_SLIDING_HEADS,
    ],
    variants=[
        *v.ENCODINGS,
        v.YARN,
        Variant("sliding-array", {k.SLIDING_WINDOW_PATTERN: cycled(0, 1)}),
        v.MINIMAL.but({k.SLIDING_WINDOW: 5, k.BLOCK_COUNT: 7}, name="default-pattern"),
    ],
    tokenizer="spm",
)
def gemma3(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, *SANDWICH_NORMS)
        yield from b.attention(block, qk_norm=REQUIRED)
        yield from b.gated_ffn(block)
