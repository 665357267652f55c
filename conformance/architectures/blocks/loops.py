"""Blocks that run more than once."""

from collections.abc import Callable, Iterator

from ..inventory import repeated_scales
from ..slot import Slot
from ..view import Block, ModelView


def looped(model: ModelView, declare: Callable[[Block], Iterator[Slot]], stored: int, total: int) -> Iterator[Slot]:
    """The first `stored` blocks have weights; the rest, up to `total`, reuse them in turn."""
    weights: list[list[Slot]] = []
    for index in range(stored):
        weights.append([])
        for slot in declare(model.block(index)):
            weights[index].append(slot)
            yield slot
    for index in range(stored, total) if stored else ():
        yield from repeated_scales(model, weights[index % stored], index)
