"""Keys of embeddings that are looked up by a hash of the last few tokens."""

from itertools import accumulate
from typing import Any

from ...container.values import ValueType
from ..key import Ints, Key, list_of, u32
from ..view import ModelView
from .common import EMBEDDING_LENGTH_PER_LAYER

# The sizes of the loader's arrays, which all hashing blocks share.
MOST_NGRAM_MULTIPLIERS, MOST_NGRAM_HEADS = 8, 64

# The blocks that add such an embedding. Each has hash constants of its own, stored back to back.
NGRAM_LAYERS: Key[Ints] = list_of(ValueType.U32, "ple.layers", (1,), ())


def has_ngrams(model: ModelView) -> bool:
    return bool(model[NGRAM_LAYERS])


NGRAM_SIZE = u32("ple.ngram_size", 3, when=has_ngrams)
HEADS_PER_NGRAM = u32("ple.heads_per_ngram", 2, when=has_ngrams)
NGRAM_HEAD_LENGTH = EMBEDDING_LENGTH_PER_LAYER.but(when=has_ngrams)


def ngram_heads(model: ModelView) -> int:
    """The lookups that one block makes for a token."""
    return (model[NGRAM_SIZE] - 1) * model[HEADS_PER_NGRAM]


def _multipliers(model: ModelView) -> Ints:
    # Wider than 32 bits, so that narrowing one shows.
    return tuple(0x9E3779B97F * (2 * index + 1) for index in range(len(model[NGRAM_LAYERS]) * model[NGRAM_SIZE]))


def _sizes(model: ModelView) -> Ints:
    return (11, 13, 17, 19, 23, 29, 31, 37)[: len(model[NGRAM_LAYERS]) * ngram_heads(model)]


def _offsets(model: ModelView) -> Ints:
    return tuple(accumulate(_sizes(model)[:-1], initial=0))


NGRAM_MULTIPLIERS: Key[Ints] = list_of(ValueType.U64, "ple.layer_multipliers", _multipliers, when=has_ngrams)
NGRAM_HEAD_OFFSETS: Key[Ints] = list_of(ValueType.U64, "ple.head_offsets", _offsets, when=has_ngrams)
NGRAM_HEAD_SIZES: Key[Ints] = list_of(ValueType.U64, "ple.head_vocab_sizes", _sizes, when=has_ngrams)
NGRAMS: tuple[Key[Any], ...] = (
    NGRAM_LAYERS,
    NGRAM_SIZE,
    HEADS_PER_NGRAM,
    NGRAM_HEAD_LENGTH,
    NGRAM_MULTIPLIERS,
    NGRAM_HEAD_OFFSETS,
    NGRAM_HEAD_SIZES,
)
