"""Rotary position embedding, with linear, YaRN and per-frequency scaling.

For text, every section of M-RoPE has the same position, so it is RoPE over `HALVES`.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from ...architectures import keys
from .arrays import Array, Tokens
from .weights import BlockWeights

# The length of the context that models are run in, by which LongRoPE picks its factors.
CONTEXT_LENGTH = 256


class Pairing(Enum):
    """Which elements of a head turn together: 0 with 1, or 0 with the first of the second half."""

    NEIGHBOURS = auto()
    HALVES = auto()


NEIGHBOURS, HALVES = Pairing


@dataclass(frozen=True)
class Yarn:
    original_context: int
    # A pair that turns more than `beta_fast` times within the original context is not slowed at all, and one that
    # turns less than `beta_slow` times is slowed by the whole factor.
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    # Whether the ramp between the two is widened to whole pairs.
    truncate: bool = True

    def slowed_share(self, length: int, base: float) -> Array:
        def pair_that_turns(times: float) -> float:
            return length * math.log(self.original_context / (times * math.tau)) / (2 * math.log(base))

        first, last = pair_that_turns(self.beta_fast), pair_that_turns(self.beta_slow)
        if self.truncate:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, length - 1)
        return np.clip((np.arange(length // 2) - first) / max(last - first, 0.001), 0.0, 1.0)


@dataclass(frozen=True)
class Rope:
    """Called with heads, it turns the first `length` elements of each. `dataclasses.replace` makes a variation."""

    pairing: Pairing
    positions: Tokens
    length: int
    base: float
    # How many times the context is stretched.
    factor: float = 1.0
    yarn: Yarn | None = None
    # What the turned elements are multiplied by.
    magnitude: float = 1.0
    # For each pair, what its frequency is divided by.
    divisors: Array | float = 1.0

    @property
    def frequencies(self) -> Array:
        unscaled = self.base ** (-np.arange(0, self.length - 1, 2) / self.length) / self.divisors
        slowed = self.yarn.slowed_share(self.length, self.base) if self.yarn else 1.0
        return unscaled * (1.0 - slowed + slowed / self.factor)

    @cached_property
    def _cos_and_sin(self) -> tuple[Array, Array]:
        angles = self.positions[:, None, None] * self.frequencies
        return self.magnitude * np.cos(angles), self.magnitude * np.sin(angles)

    def __call__(self, x: Array) -> Array:
        if not self.length:
            return x
        (cos, sin), end = self._cos_and_sin, self.length
        first, second = np.s_[..., 0 : end // 2 : 1], np.s_[..., end // 2 : end : 1]
        if self.pairing is NEIGHBOURS:
            first, second = np.s_[..., 0:end:2], np.s_[..., 1:end:2]
        turned = x.copy()
        turned[first] = x[first] * cos - x[second] * sin
        turned[second] = x[first] * sin + x[second] * cos
        return turned

    def tail(self, x: Array) -> Array:
        """Turn the last `length` elements of each head."""
        kept = x.shape[-1] - self.length
        return np.concatenate([x[..., :kept], self(x[..., kept:])], axis=-1)


def yarn_magnitude(factor: float, weight: float = 1.0) -> float:
    return 1.0 + 0.1 * weight * math.log(factor) if factor > 1 else 1.0


def rope_of(block: BlockWeights, pairing: Pairing, *, scaled: bool = True) -> Rope:
    """As the file's keys have it for this block. `scaled` is False where the context is not stretched in it."""
    length = block[keys.ROPE_DIMENSION_COUNT_SWA if block.sliding else keys.ROPE_DIMENSION_COUNT]
    if 0 in block.get(keys.ROPE_PATTERN, ())[block.index : block.index + 1]:
        length = 0
    base, kind = block[keys.ROPE_FREQ_BASE], block[keys.ROPE_SCALING_TYPE]
    if block.sliding:
        base = block.get(keys.ROPE_FREQ_BASE_SWA, base)
    # The view gives the factor's inverse.
    factor = 1.0 / block[keys.ROPE_SCALING_FACTOR] if scaled and kind != "none" else 1.0
    yarn, magnitude = None, block[keys.ROPE_SCALING_ATTN_FACTOR]
    if scaled and kind == "yarn":
        ramp = block.stated(keys.YARN_BETA_FAST), block.stated(keys.YARN_BETA_SLOW), block.stated(keys.YARN_TRUNCATE)
        yarn = Yarn(block[keys.ROPE_SCALING_ORIGINAL_CONTEXT], *ramp)
        magnitude *= yarn_magnitude(factor) / yarn_magnitude(factor, block.get(keys.YARN_LOG_MULTIPLIER, 0.0))
    return Rope(pairing, block.positions, length, base, factor, yarn, magnitude, _divisors(block, length))


def _divisors(block: BlockWeights, length: int) -> Array | float:
    model = block.model
    stem = "rope_freqs"
    if not model.has(stem) and model.has("rope_factors_long"):
        is_long = model[keys.ROPE_SCALING_ORIGINAL_CONTEXT] < CONTEXT_LENGTH
        stem = "rope_factors_long" if is_long else "rope_factors_short"
    return model.weight(stem)[: length // 2] if model.has(stem) else 1.0
