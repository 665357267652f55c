"""Blocks that run more than once."""

from collections.abc import Callable, Iterator

from .. import keys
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
        if index < model.block_count:
            _assume_same_heads(model.block(index), model.block(index % stored))
        yield from repeated_scales(model, weights[index % stored], index)


def _assume_same_heads(block: Block, first: Block) -> None:
    if first.kv_heads:
        block.assume(block.heads == first.heads, keys.HEAD_COUNT, "the same in every pass")
        block.assume(block[keys.HEAD_COUNT_KV] == first.kv_heads, keys.HEAD_COUNT_KV, "the same in every pass")
