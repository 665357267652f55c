"""What a model is fed in place of vectors that another model would supply."""

import numpy as np

from .arrays import Array, Tokens


def stand_ins(tokens: Tokens, width: int) -> Array:
    """A fixed vector for each token. Targets are given the same ones."""
    result: Array = ((tokens[:, None] + 3) * (np.arange(width) + 5) * 37 % 101 - 50) / 64
    return result
