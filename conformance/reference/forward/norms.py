"""Norms over the last axis. Each applies the weight and the bias under `stem`, of which either may be absent."""

from collections.abc import Callable

import numpy as np

from ...architectures import keys
from .arrays import Array
from .weights import Weights

Norm = Callable[[Weights, str, Array], Array]


def rms_norm(owner: Weights, stem: str | None, x: Array, epsilon: float | None = None) -> Array:
    epsilon = owner[keys.RMS_EPSILON] if epsilon is None else epsilon
    return _scaled(owner, stem, x / np.sqrt(np.square(x).sum(axis=-1, keepdims=True) / x.shape[-1] + epsilon))


def layer_norm(owner: Weights, stem: str | None, x: Array, epsilon: float | None = None) -> Array:
    epsilon = owner[keys.NORM_EPSILON] if epsilon is None else epsilon
    return rms_norm(owner, stem, x - x.mean(axis=-1, keepdims=True), epsilon)


def l2_norm(x: Array, epsilon: float) -> Array:
    """To length 1. The epsilon is added to the sum of squares."""
    result: Array = x / np.sqrt(np.square(x).sum(axis=-1, keepdims=True) + epsilon)
    return result


def _scaled(owner: Weights, stem: str | None, x: Array) -> Array:
    return x if stem is None else x * owner.optional(f"{stem}.weight", 1.0) + owner.optional(f"{stem}.bias", 0.0)
