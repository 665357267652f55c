"""The short convolution over positions that recurrent layers put in front of their state."""

import numpy as np

from .arrays import Array


def causal_convolution(x: Array, kernel: Array, dilation: int = 1) -> Array:
    """Each channel by itself. `kernel` is `[channel, tap]`; its last tap falls on the position's own value.

    The taps are `dilation` positions apart, and what lies before the sequence is zero.
    """
    taps = kernel.shape[-1]
    padded = np.concatenate([np.zeros(((taps - 1) * dilation, x.shape[1])), x])
    total = np.zeros_like(x)
    for tap in range(taps):
        total += padded[tap * dilation : tap * dilation + len(x)] * kernel[:, tap]
    return total
