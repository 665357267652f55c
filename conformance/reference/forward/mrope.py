"""M-RoPE, as far as it differs from RoPE for text, where the sections of time, height and width have one position."""

from dataclasses import replace

import numpy as np

from ...architectures import keys
from .definition import Departure
from .rope import HALVES, NEIGHBOURS, Pairing, Rope, rope_of
from .weights import BlockWeights, Weights

UNCLAIMED_PAIRS_STAND_STILL = Departure(
    "unclaimed-pairs-stand-still",
    "the target does not turn the pairs of interleaved M-RoPE that lie past the end of the height or width section",
)


def has_sections(owner: Weights) -> bool:
    """For architectures whose text-only files have plain RoPE."""
    return min(owner[keys.ROPE_SECTIONS][:2]) > 0


def pairing_unless_sections(owner: Weights) -> Pairing:
    """For models that pair neighbours, and whose converter reorders the heads of a file with sections."""
    return HALVES if has_sections(owner) else NEIGHBOURS


def interleaved_mrope(block: BlockWeights) -> Rope:
    """Qwen 3's: pairs go to time, height and width in turn, and to time where the other section has run out."""
    rope, sections = rope_of(block, HALVES), np.array(block.get(keys.ROPE_SECTIONS, ()))
    if not sections.any():
        return rope
    turn, section = np.divmod(np.arange(rope.length // 2) % sections.sum(), 3)
    is_unclaimed = turn >= sections[section]
    if is_unclaimed.any() and block.departs(UNCLAIMED_PAIRS_STAND_STILL):
        return replace(rope, divisors=np.where(is_unclaimed, np.inf, rope.divisors))
    return rope
