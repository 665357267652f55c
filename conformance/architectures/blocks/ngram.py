"""Embeddings that are looked up by a hash of the last few tokens."""

from .. import keys
from ..slot import Slot
from ..view import ModelView

_MOST_ROWS = 2**31 - 1


def require_ngram_hash(model: ModelView, *, smallest_head: int) -> None:
    modules, size = len(model[keys.NGRAM_LAYERS]), model[keys.NGRAM_SIZE]
    longest, most_heads = keys.MOST_NGRAM_MULTIPLIERS // modules, keys.MOST_NGRAM_HEADS
    model.require(2 <= size <= longest, keys.NGRAM_SIZE, f"2 to {longest}")
    heads, sizes = modules * keys.ngram_heads(model), keys.NGRAM_HEAD_SIZES
    model.require(0 < heads <= most_heads, keys.HEADS_PER_NGRAM, f"1 to {most_heads} heads in all")
    model.require(model[keys.NGRAM_HEAD_LENGTH], keys.NGRAM_HEAD_LENGTH, "above 0")
    for key, count in ((keys.NGRAM_MULTIPLIERS, modules * size), (keys.NGRAM_HEAD_OFFSETS, heads), (sizes, heads)):
        model.require(len(model[key]) == count, key, f"{count} entries")
    model.require(min(model[sizes]) >= smallest_head, sizes, f"at least {smallest_head} rows for each head")
    model.require(_rows(model) <= _MOST_ROWS, keys.NGRAM_HEAD_OFFSETS, f"heads that end within {_MOST_ROWS} rows")


def _rows(model: ModelView) -> int:
    return max(map(sum, zip(model[keys.NGRAM_HEAD_OFFSETS], model[keys.NGRAM_HEAD_SIZES], strict=True)))


def ngram_table(model: ModelView) -> Slot:
    """The rows of all heads. A file may pad the table, and tiny models do."""
    rows = _rows(model)
    padded = model.measure("per_layer_token_embd.weight", 1, rows + 3)
    return model.weight("per_layer_token_embd", model[keys.NGRAM_HEAD_LENGTH], max(rows, padded))
