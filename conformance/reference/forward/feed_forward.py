"""Dense feed-forward networks."""

from collections.abc import Callable

import numpy as np

from .arrays import Array
from .operations import Activation, gelu, relu, silu
from .weights import Weights

# A gated linear unit: from the gate's and the up projection's outputs to the down projection's input.
Glu = Callable[[Array, Array], Array]


def swiglu(gate: Array, up: Array) -> Array:
    return silu(gate) * up


def geglu(gate: Array, up: Array) -> Array:
    return gelu(gate) * up


def reglu(gate: Array, up: Array) -> Array:
    return relu(gate) * up


def clamped_swiglu(limit: float, *, before_activation: bool = False) -> Glu:
    """The gate is capped from above, and the up projection on both sides. A limit of 0 is none."""

    def unit(gate: Array, up: Array) -> Array:
        opened = silu(np.minimum(gate, limit)) if before_activation else np.minimum(silu(gate), limit)
        result: Array = opened * np.clip(up, -limit, limit)
        return result

    return unit if limit > 0 else swiglu


def ffn(block: Weights, x: Array, activation: Activation, *, suffix: str = "") -> Array:
    return _down(block, activation(block.linear(f"ffn_up{suffix}", x)), suffix)


def gated_ffn(block: Weights, x: Array, unit: Glu = swiglu, *, suffix: str = "") -> Array:
    gate, up = block.linear(f"ffn_gate{suffix}", x), block.linear(f"ffn_up{suffix}", x)
    return _down(block, unit(gate, up), suffix)


def fused_gated_ffn(block: Weights, x: Array, unit: Glu = swiglu) -> Array:
    """The first half of the up projection is the gate."""
    return _down(block, unit(*np.split(block.linear("ffn_up", x), 2, axis=-1)), "")


def _down(block: Weights, hidden: Array, suffix: str) -> Array:
    y = block.linear(f"ffn_down{suffix}", hidden)
    return y if suffix else block.record_part("FFN", y)
