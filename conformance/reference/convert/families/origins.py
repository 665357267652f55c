"""Ways of storing a tensor that several families share."""

from collections.abc import Callable

import numpy as np

from ..family import Origin, Request
from ..weights import Weights
from .llama import paired
from .shared import experts

PAIRED: dict[str, Origin] = {f"attn_{part}": paired(f"self_attn.{part}_proj") for part in "qk"}
NUMBERED_PROJECTIONS = {"gate": "w1", "down": "w2", "up": "w3"}


def own_head(head: str = "lm_head", embedding: str = "embed_tokens") -> dict[str, Origin]:
    """For a loader that cannot tie the head, and so needs a copy of the embedding."""

    def origin(request: Request) -> Weights:
        is_tied = request.config.flag("tie_word_embeddings") and not request.has(f"{head}.weight")
        return request.take(f"{embedding if is_tied else head}.weight")

    return {"output.weight": origin}


def depthwise(name: str) -> Callable[[Request], Weights]:
    """A convolution's kernel, which torch stores with an axis for its one input channel."""
    return lambda request: request.take(name, request.shape[0], 1, request.shape[1])


def numbered_experts(stacks: str) -> dict[str, Origin]:
    return {
        f"ffn_{part}_exps": experts(part, f"{stacks}.{{}}.{number}", stacks)
        for part, number in NUMBERED_PROJECTIONS.items()
    }


def inputs_first_experts(projection: str, stacks: str) -> Callable[[Request], Weights]:
    """Stacked with the inputs first, and with the gate's columns before those of the up projection."""

    def origin(request: Request) -> Weights:
        count, height, width = request.shape
        if projection == "down":
            return request.bare.take(f"{stacks}.down_proj", count, width, height).transposed()
        both = request.bare.take(f"{stacks}.gate_up_proj", count, width, 2 * height)
        first = height if projection == "up" else 0
        return both.picked_columns(np.arange(first, first + height)).transposed()

    return origin
