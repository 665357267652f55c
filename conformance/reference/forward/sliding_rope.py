"""RoPE in models whose sliding-window blocks have another than their full blocks."""

from dataclasses import replace

from .rope import Pairing, Rope, rope_of
from .weights import BlockWeights


def rope_if_sliding(block: BlockWeights, pairing: Pairing) -> Rope:
    """Full blocks have no position embedding, so nothing turns in them."""
    rope = rope_of(block, pairing)
    return rope if block.sliding else replace(rope, length=0)


def plain_rope_if_sliding(block: BlockWeights, pairing: Pairing) -> Rope:
    """A window never sees the longer context, so the scaling keys, magnitude included, are for full blocks alone."""
    return replace(rope_of(block, pairing, scaled=False), magnitude=1.0) if block.sliding else rope_of(block, pairing)
