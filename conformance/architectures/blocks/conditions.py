"""Conditions between keys that several loaders enforce."""

from .. import keys
from ..key import Key
from ..view import ModelView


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
