"""A few numbers that stand for many, from which the NMSE between two runs can be estimated.

Each number is added, with a random sign, to one of a few sums chosen at random. The squared distance between two sets
of sums is then an unbiased estimate of that between the originals. Stored reports depend on the choices.
"""

import base64
import hashlib
import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .outputs import Numbers


def sketch(numbers: Numbers, width: int) -> str:
    """Base64 of little-endian float32: the count, the norm, and `width` sums, a power of two up to 128."""
    places, signs = _choices(numbers.size, width)
    with np.errstate(all="ignore"):
        sums = np.bincount(places, signs * numbers, width)
        fields = np.array([numbers.size, math.sqrt(np.square(numbers).sum()), *sums], "<f4")
    return base64.b64encode(fields.tobytes()).decode()


@lru_cache(maxsize=8)
def _choices(count: int, width: int) -> tuple[NDArray[np.uint8], NDArray[np.int8]]:
    """For each number, its sum and its sign. A model's blocks are of one size, and so are its sequences."""
    choices = np.frombuffer(hashlib.shake_128(b"sketch").digest(count), np.uint8)
    return choices % width, np.where(choices < 128, np.int8(1), np.int8(-1))


def estimated_nmse(expected: str, actual: str) -> float:
    """Infinite for outputs of another size, or that are not finite. Raises `ValueError` for what is no sketch."""
    before, after = _fields(expected), _fields(actual)
    if np.array_equal(before, after, equal_nan=True):
        return 0.0
    if before.size != after.size or before[0] != after[0]:
        return math.inf
    with np.errstate(all="ignore"):
        ratio = float(np.square(after[2:] - before[2:]).sum() / np.square(before[1]))
    return ratio if math.isfinite(ratio) else math.inf


def _fields(text: str) -> Numbers:
    fields = np.frombuffer(base64.b64decode(text, validate=True), "<f4").astype(np.float64)
    if fields.size < 3:
        raise ValueError("it is too short")
    return fields
