"""Conditions between keys that several loaders enforce, or several graphs assume."""

from typing import Any

from .. import keys
from ..key import Key
from ..variants import NEEDS_SEPARATE_QKV
from ..view import Block, ModelView


def require_square_heads(
    model: ModelView, key: Key[int] = keys.KEY_LENGTH, value: Key[int] = keys.VALUE_LENGTH
) -> None:
    at_fault = key if model.stored(value) is None else value
    model.require(model[key] == model[value], at_fault, "equal key and value lengths")


def require_square_sliding_heads(model: ModelView) -> None:
    """The loader looks at the sliding heads, and at those of block 0."""
    pairs = [(keys.KEY_LENGTH_SWA, keys.VALUE_LENGTH_SWA), (keys.KEY_LENGTH, keys.VALUE_LENGTH)]
    for key, value in pairs[:1] if model.slides(0) else pairs:
        at_fault = key if model.stored(key) is None else value
        model.require(model[key] == model[value], at_fault, "equal key and value lengths")


def require_window(model: ModelView, blocks: int) -> None:
    """The window is not empty, and a pattern that is an array covers exactly `blocks`."""
    model.require(model[keys.SLIDING_WINDOW], keys.SLIDING_WINDOW, "above 0")
    stored = model.stored(keys.SLIDING_WINDOW_PATTERN)
    if stored and stored.item_type is not None:
        model.require(len(stored.data) == blocks, keys.SLIDING_WINDOW_PATTERN, f"{blocks} entries")


def require_sliding_block(model: ModelView) -> None:
    model.require(any(model[keys.SLIDING_WINDOW_PATTERN]), keys.SLIDING_WINDOW_PATTERN, "a sliding-window block")


def require_double_expansion(model: ModelView) -> None:
    inner = 2 * model.embd
    model.require(model[keys.SSM_INNER_SIZE] == inner, keys.SSM_INNER_SIZE, f"twice the embedding length, {inner}")


def require_full_rope(model: ModelView) -> None:
    head = model.key_length
    model.require(model.rope_length == head, keys.ROPE_DIMENSION_COUNT, f"the key length, {head}")


def assume_positive(model: ModelView, *sizes: Key[Any]) -> None:
    for key in sizes:
        model.assume(model[key] > 0, key, "above 0")


def assume_divisor(model: ModelView, key: Key[int], of: int, what: str) -> None:
    model.assume(model[key] and of % model[key] == 0, key, f"a divisor of {what}, {of}")


def assume_same_heads(model: ModelView) -> None:
    """For a graph that takes each block's own number of heads, where the loader sizes all by block 0."""
    same = all(block[keys.HEAD_COUNT] == model.heads for block in model.blocks)
    model.assume(same, keys.HEAD_COUNT, f"that of block 0, {model.heads}, in every block")


def assume_some_rope(model: ModelView) -> None:
    """The graph fills in positions, which have no buffer if no block reads them."""
    model.assume(any(model[keys.ROPE_PATTERN]) or not model.blocks, keys.ROPE_PATTERN, "RoPE in at least one block")


def lacks_fused_qkv(block: Block, why: str = NEEDS_SEPARATE_QKV) -> None:
    """Call it after the block's projections have been yielded."""
    block.lacks_graph(block.has("attn_qkv.weight"), "attn_qkv.weight", why)


def never(block: Block) -> bool:
    """For `rotates`, in an architecture without RoPE."""
    return False


def by_own_length(block: Block) -> bool:
    """For `rotates`, where the graph has RoPE and does not take its length from the key."""
    return False


def if_sliding(block: Block) -> bool:
    """For `rotates`, where blocks that attend to everything have no positions."""
    return block.sliding


def by_pattern(block: Block) -> bool:
    """For `rotates`. The pattern covers the main blocks."""
    return block.mtp or bool(block[keys.ROPE_PATTERN])
