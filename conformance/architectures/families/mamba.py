"""Mamba."""

from collections.abc import Iterator

from .. import (
    Shape,
    Slot,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v


@architecture("mamba2", keys=[k.RMS_EPSILON, *k.SSM, *k.NO_HEADS], variants=v.ENCODINGS)
def mamba2(model: Shape) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm")
        yield from b.mamba2_mixer(block)
