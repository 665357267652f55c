"""How far apart two runs' outputs are."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

# A graph rules a token out with a logit this far down, or with minus infinity.
_RULED_OUT = -1e20


def numbers_of(data: bytes) -> Numbers:
    """Float32 outputs. A token that is ruled out counts as -1, so that it does not drown the others."""
    numbers = np.frombuffer(data, np.float32).astype(np.float64)
    numbers[numbers < _RULED_OUT] = -1.0
    return numbers


def nmse(expected: Numbers, actual: Numbers) -> float:
    """The squared error over the expected energy. It is infinite for another size, or a number that is not finite."""
    if expected.shape != actual.shape:
        return math.inf
    with np.errstate(all="ignore"):
        error = np.square(actual - expected).sum()
        ratio = float(error and error / np.square(expected).sum())
    return ratio if math.isfinite(ratio) else math.inf


def first_difference(expected: Sequence[object], actual: Sequence[object]) -> int:
    """The place at which two unequal sequences part, which may be the end of the shorter."""
    return next(at for at in range(len(expected) + 1) if expected[at : at + 1] != actual[at : at + 1])
