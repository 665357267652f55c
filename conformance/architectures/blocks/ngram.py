"""Embeddings that are looked up by a hash of the last few tokens."""

from itertools import accumulate
from typing import Any

from ...container.values import ValueType
from .. import keys
from ..key import Ints, Key, list_of, u32
from ..shape import Shape
from ..slot import Slot

# The sizes of the loader's arrays, which all hashing blocks share.
MOST_MULTIPLIERS, MOST_HEADS = 8, 64
_MOST_ROWS = 2**31 - 1

# The blocks that add such an embedding. Each has hash constants of its own, stored back to back.
LAYERS: Key[Ints] = list_of(ValueType.U32, "ple.layers", (1,), ())


def is_hashed(model: Shape) -> bool:
    return bool(model[LAYERS])


NGRAM_SIZE = u32("ple.ngram_size", 3, when=is_hashed)
HEADS_PER_NGRAM = u32("ple.heads_per_ngram", 2, when=is_hashed)
HEAD_LENGTH = keys.EMBEDDING_LENGTH_PER_LAYER.but(when=is_hashed)


def heads(model: Shape) -> int:
    """The lookups that one block makes for a token."""
    return (model[NGRAM_SIZE] - 1) * model[HEADS_PER_NGRAM]


def _multipliers(model: Shape) -> Ints:
    # Wider than 32 bits, so that narrowing one shows.
    return tuple(0x9E3779B97F * (2 * index + 1) for index in range(len(model[LAYERS]) * model[NGRAM_SIZE]))


def _sizes(model: Shape) -> Ints:
    return (11, 13, 17, 19, 23, 29, 31, 37)[: len(model[LAYERS]) * heads(model)]


def _offsets(model: Shape) -> Ints:
    return tuple(accumulate(_sizes(model)[:-1], initial=0))


MULTIPLIERS: Key[Ints] = list_of(ValueType.U64, "ple.layer_multipliers", _multipliers, when=is_hashed)
HEAD_OFFSETS: Key[Ints] = list_of(ValueType.U64, "ple.head_offsets", _offsets, when=is_hashed)
HEAD_SIZES: Key[Ints] = list_of(ValueType.U64, "ple.head_vocab_sizes", _sizes, when=is_hashed)
KEYS: tuple[Key[Any], ...] = (LAYERS, NGRAM_SIZE, HEADS_PER_NGRAM, HEAD_LENGTH, MULTIPLIERS, HEAD_OFFSETS, HEAD_SIZES)


def require_hash(model: Shape, *, smallest_head: int) -> None:
    modules, size = len(model[LAYERS]), model[NGRAM_SIZE]
    model.require(size >= 2 and modules * size <= MOST_MULTIPLIERS, NGRAM_SIZE, f"2 to {MOST_MULTIPLIERS // modules}")
    all_heads = modules * heads(model)
    model.require(0 < all_heads <= MOST_HEADS, HEADS_PER_NGRAM, f"1 to {MOST_HEADS} heads in all")
    model.require(model[HEAD_LENGTH], HEAD_LENGTH, "above 0")
    for key, count in ((MULTIPLIERS, modules * size), (HEAD_OFFSETS, all_heads), (HEAD_SIZES, all_heads)):
        model.require(len(model[key]) == count, key, f"{count} entries")
    model.require(min(model[HEAD_SIZES]) >= smallest_head, HEAD_SIZES, f"at least {smallest_head} rows for each head")
    model.require(_rows(model) <= _MOST_ROWS, HEAD_OFFSETS, f"heads that end within {_MOST_ROWS} rows")


def _rows(model: Shape) -> int:
    return max(map(sum, zip(model[HEAD_OFFSETS], model[HEAD_SIZES], strict=True)))


def table(model: Shape) -> Slot:
    """The rows of all heads. A file may pad the table, and tiny models do."""
    rows = _rows(model)
    padded = model.measure("per_layer_token_embd.weight", 1, rows + 3)
    return model.weight("per_layer_token_embd", model[HEAD_LENGTH], max(rows, padded))
