"""Tokenize text as llama.cpp does for its BPE and SentencePiece vocabularies, without special tokens."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import regex

from ...architectures import ModelView
from ...architectures import keys as k
from ...architectures.keys.tokenizer_defaults import byte_alphabet
from ...reference.convert.vocabulary.pre_tokenizers import KNOWN
from ...reference.convert.vocabulary.vocabulary import SPACE

Tokenizer = Callable[[str], list[int]]

# Each has something that the pre-tokenizers disagree on.
PROBES = (
    "Hello world, the tiny model reads the tensors and then the saver writes everything.",
    "In 2024 it cost $1,234.5678, up 12% on 1999: 3 33 333 3333 33333",
    "I'VE said it's theirs, haven't I? We'LL see... (maybe) 'twas \"quoted\"!!!",
    "  two leading spaces,   three, a tab\tand\n\nblank lines \r\n\n    indented\n",
    "def camelCase(x_1):\n\treturn x_1<=2**8 or HTTPServer.get('/a/b')  # done\n",
    "Caf\u00e9 na\u00efve \u0395\u03bb\u03bb\u03ac\u03b4\u03b1 \u043c\u0438\u0440 \u0928\u092e\u0938\u094d\u0924\u0947",
    "\u65e5\u672c\u8a9e\u306etext\u3001\u4e2d\u6587123 \ud55c\uad6d\uc5b4 \U0001f999\U0001f680",
)


def tokenizer_of(model: ModelView) -> Tokenizer | None:
    """None for a kind of tokenizer, or a pre-tokenizer, that is not implemented here."""
    kind, ids = model[k.TOKENIZER_MODEL], model.token_ids
    ranks = {merge: rank for rank, merge in enumerate(model[k.MERGES])}

    def by_rank(left: str, right: str) -> float | None:
        return ranks.get(f"{left} {right}")

    def by_score(left: str, right: str) -> float | None:
        return -model[k.SCORES][ids[left + right]] if left + right in ids else None

    def with_byte_fallback(text: str) -> list[int]:
        spaced = (" " + text if text and model[k.ADD_SPACE_PREFIX] else text).replace(" ", SPACE)
        pieces = _merged(spaced, by_score if kind == "llama" else by_rank)
        spelled = ([piece] if piece in ids else [f"<0x{byte:02X}>" for byte in piece.encode()] for piece in pieces)
        return [ids.get(token, -1) for tokens in spelled for token in tokens]

    if kind in ("llama", "gemma4"):
        return with_byte_fallback
    if kind != "gpt2" or model[k.PRE_TOKENIZER] not in KNOWN or KNOWN[model[k.PRE_TOKENIZER]].alphabet != "bytes":
        return None
    splitter, alphabet = KNOWN[model[k.PRE_TOKENIZER]], byte_alphabet()

    def byte_level(text: str) -> list[int]:
        words = [text]
        for pattern in splitter.patterns:
            words = [piece for word in words for piece in _split(word, pattern) if piece]
        found = []
        for word in ("".join(alphabet[byte] for byte in word.encode()) for word in words):
            found += [word] if splitter.ignores_merges and word in ids else _merged(word, by_rank)
        return [ids.get(token, -1) for token in found]

    return byte_level


def _split(text: str, pattern: str) -> Iterator[str]:
    """The matches, and what lies between them."""
    edges = [edge for match in regex.finditer(pattern, text) for edge in match.span()]
    return (text[start:stop] for start, stop in pairwise([0, *edges, len(text)]))


def _merged(characters: Iterable[str], cost: Callable[[str, str], float | None]) -> list[str]:
    """Join the cheapest pair, the leftmost among equals, until none can be joined."""
    pieces = list(characters)
    while costs := [(found, at) for at, pair in enumerate(pairwise(pieces)) if (found := cost(*pair)) is not None]:
        _, at = min(costs)
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return pieces
