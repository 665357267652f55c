"""What every kind of tokenizer gives."""

from collections.abc import Callable
from typing import NamedTuple

from ..convert.vocabulary.vocabulary import SPACE


class NoReference(Exception):
    """There is no reference for this vocabulary, for the reason given."""


class Algorithm(NamedTuple):
    # The same for all vocabularies that cut text in the same way.
    name: str
    # The ids of a text that holds no special token.
    encode: Callable[[str], list[int]]
    # The text that a normal token stands for.
    spell: Callable[[str], bytes]


def unescape_spaces(token: str) -> bytes:
    return token.replace(SPACE, " ").encode()
