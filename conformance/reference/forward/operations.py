"""Functions of activations alone."""

import math
from collections.abc import Callable

import numpy as np

from .arrays import Array

Activation = Callable[[Array], Array]

# Past this, float64 overflows.
_LARGEST_EXPONENT = 700.0
_erf = np.vectorize(math.erf, otypes=[np.float64])


def sigmoid(x: Array) -> Array:
    result: Array = 1.0 / (1.0 + np.exp(np.minimum(-x, _LARGEST_EXPONENT)))
    return result


def softplus(x: Array) -> Array:
    result: Array = np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))
    return result


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def relu(x: Array) -> Array:
    return np.maximum(x, 0.0)


def squared_relu(x: Array) -> Array:
    return np.square(relu(x))


def gelu(x: Array) -> Array:
    """The approximation by tanh."""
    return 0.5 * x * (1.0 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def exact_gelu(x: Array) -> Array:
    result: Array = 0.5 * x * (1.0 + _erf(x / math.sqrt(2)))
    return result


def softmax(x: Array) -> Array:
    """Over the last axis."""
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    result: Array = powers / powers.sum(axis=-1, keepdims=True)
    return result


def softcap(x: Array, cap: float) -> Array:
    """A cap of 0 is none."""
    return cap * np.tanh(x / cap) if cap else x
