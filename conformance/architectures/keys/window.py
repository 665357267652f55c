"""Keys of sliding-window attention, and of the blocks that RoPE leaves out."""

from collections.abc import Callable
from typing import Any

from ..key import Form, Ints, Key, cycled, f32, flag_array, u32
from ..view import ModelView
from .common import FULL_ROPE, KEY_LENGTH, ROPE_DIMENSION_COUNT_SWA, ROPE_FREQ_BASE, SAME_SLIDING_HEADS

SLIDING_WINDOW = u32("attention.sliding_window", 5)
# An array with 1 for each sliding-window block. For loaders that also take a period, see `sliding_period`.
SLIDING_WINDOW_PATTERN = flag_array("attention.sliding_window_pattern", cycled(1, 0), form=Form.PADDED)
ROPE_FREQ_BASE_SWA = f32("rope.freq_base_swa", 40.0, 10000.0)
# 0 for each main block that has no RoPE.
ROPE_PATTERN = flag_array("attention.rope_pattern", cycled(1, 0, main=True), 1, length="main blocks")


def sliding_period(default: int, *, dense_first: bool = False) -> Key[Ints]:
    """The pattern as an array or as a period. The sample differs from the default within two blocks."""
    sample = cycled(1, 0) if dense_first else 2 if default != 2 else cycled(0, 1)
    return SLIDING_WINDOW_PATTERN.optional(default, sample=sample, form=Form.PERIODIC, dense_first=dense_first)


def has_window(model: ModelView) -> int:
    return model[SLIDING_WINDOW]


WINDOW = (SLIDING_WINDOW, SLIDING_WINDOW_PATTERN)
# Without the key, sliding-window blocks have the base of the other blocks.
INHERITED_SLIDING_BASE = ROPE_FREQ_BASE_SWA.optional(lambda model: model[ROPE_FREQ_BASE])
# For graphs that take every block's head size from block 0, and assert that RoPE turns all of it.
WHOLE_HEAD_ROPE = (FULL_ROPE, ROPE_DIMENSION_COUNT_SWA.pinned(), *SAME_SLIDING_HEADS)
# The graph wants RoPE to turn the whole head in block 0, which slides in the tiny models.
FULL_SLIDING_ROPE = ROPE_DIMENSION_COUNT_SWA.but(sample=lambda model: model[KEY_LENGTH])


def sliding_keys(
    period: int, *, dense_first: bool = False, when: Callable[[ModelView], object] | None = None
) -> tuple[Key[Any], ...]:
    """The pattern, and a RoPE base for sliding blocks that defaults to that of the others."""
    return (
        sliding_period(period, dense_first=dense_first).but(when=when),
        INHERITED_SLIDING_BASE.but(when=when),
    )


def _rope_in_the_rest(model: ModelView, pattern: Ints) -> Ints:
    stored = model.stored(ROPE_PATTERN)
    listed = pattern[: len(stored.data)] if stored else ()
    return listed + (1,) * (len(pattern) - len(listed))


# Only an array will do, and the blocks past its end have RoPE.
ROPE_ARRAY = ROPE_PATTERN.mandatory(form=Form.PADDED, meaning=_rope_in_the_rest)
