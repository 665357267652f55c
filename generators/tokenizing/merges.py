"""Merges under which token ids show exactly where a text was split."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

Pair = tuple[str, str]


def joining_merges(words: Iterable[str]) -> list[Pair]:
    """Merges that make one token of each word. A new one ranks last, so it changes no earlier word."""
    ranks: dict[Pair, int] = {}
    for word in dict.fromkeys(words):
        symbols = list(word)
        while len(symbols) > 1:
            pair = min(pairwise(symbols), key=lambda pair: ranks.get(pair, len(ranks)))
            ranks.setdefault(pair, len(ranks))
            symbols = _joined(symbols, pair)
    return list(ranks)


def _joined(symbols: list[str], pair: Pair) -> list[str]:
    joined: list[str] = []
    for symbol in symbols:
        if joined and (joined[-1], symbol) == pair:
            joined[-1] += symbol
        else:
            joined.append(symbol)
    return joined


def telling_merges(texts: Sequence[Sequence[str]]) -> list[Pair]:
    """For texts that are given as their words.

    Each word becomes one token, so a cut too many changes the ids. The last merges join each word to the next, so a
    cut too few does too.
    """
    within = joining_merges(word for words in texts for word in words)
    return list(dict.fromkeys([*within, *(pair for words in texts for pair in pairwise(words))]))
