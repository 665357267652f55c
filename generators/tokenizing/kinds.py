"""The ordinary tokens of each kind of vocabulary, made from the probe texts."""

import re
import string
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from gguf_conformance.architectures.keys.tokenizer_defaults import BYTE, NORMAL, byte_alphabet
from gguf_conformance.reference.convert.vocabulary.pre_tokenizers import KNOWN, PreTokenizer
from gguf_conformance.reference.convert.vocabulary.vocabulary import SPACE
from gguf_conformance.reference.tokenizing.bpe import DNA_TAGS, KMER_MARK, word_splitter
from gguf_conformance.reference.tokenizing.pieces import bert_splitter

from ..vocabularies import Vocabulary, tiny_charsmap
from .merges import Pair, joining_merges, telling_merges
from .texts import UNMERGED_WORD, learnt_texts

# Short enough that most words take several tokens, so that the choice among them shows.
_LONGEST_PIECE = 4


def _of(model: str, pieces: Iterable[str], *, byte_fallback: bool = False) -> Vocabulary:
    # PLaMo's loader takes a byte token at id 0 for a missing one, so they go last.
    entries = dict.fromkeys(pieces, NORMAL) | {f"<0x{byte:02X}>": BYTE for byte in range(256 * byte_fallback)}
    return Vocabulary(model, tuple(entries), tuple(entries.values()))


@cache
def _words_and_merges(splitter: PreTokenizer) -> tuple[list[str], list[Pair]]:
    texts = [word_splitter(splitter)(text) for text in learnt_texts().values()]
    # A file separates the halves of a merge by a space.
    merges = [pair for pair in telling_merges(texts) if " " not in "".join(pair)]
    if splitter.alphabet == "escaped":
        # llama.cpp cuts at newlines only because no real token of this kind mixes them with other text.
        merges = [(left, right) for left, right in merges if ("\n" in left) == ("\n" in right)]
    return [word for words in texts for word in words], merges


def bpe(pre: str) -> Vocabulary:
    splitter = KNOWN[pre]
    words, merges = _words_and_merges(splitter)
    alphabet = byte_alphabet() if splitter.alphabet == "bytes" else [*string.ascii_lowercase, *"".join(words)]
    pieces = [*alphabet, *map("".join, merges), *word_splitter(splitter)(UNMERGED_WORD)]
    model = pre if pre in ("gemma4", "whitespace") else "gpt2"
    found = _of(model, pieces, byte_fallback=splitter.alphabet != "bytes")
    return replace(found, pre=pre, merges=tuple(map(" ".join, merges)))


def hybriddna() -> Vocabulary:
    base = bpe("qwen2")
    added = (*DNA_TAGS, *(kmer + KMER_MARK for kmer in ("ACGTAC", "TTGACA", "GTAAAA")))
    return replace(base, model="hybriddna", tokens=base.tokens + added, types=base.types + (NORMAL,) * len(added))


def spm() -> Vocabulary:
    words = [word for text in learnt_texts().values() for word in re.findall(" *[^ ]+| +", f" {text}")]
    escaped = [word.replace(" ", SPACE) for word in words]
    pieces = [*map("".join, joining_merges(escaped)), *string.ascii_lowercase, *"".join(escaped)]
    found = _of("llama", pieces, byte_fallback=True)
    return replace(found, scores=tuple(-float(token_id) for token_id in range(len(found.tokens))))


def _stretches(texts: Iterable[str]) -> list[str]:
    """Every character, and about half of the other short stretches of the texts."""
    spans = ((text, start) for text in texts for start in range(len(text)))
    found = dict.fromkeys(text[at : at + length] for text, at in spans for length in range(1, _LONGEST_PIECE + 1))
    return [*string.ascii_lowercase, *(each for each in found if len(each) == 1 or zlib.crc32(each.encode()) & 256)]


def _scored(vocabulary: Vocabulary) -> Vocabulary:
    """The longest token is often not the best. Sums of these scores are exact, in float32 as in float64."""
    scores = (-len(token) * (1 + zlib.crc32(token.encode()) % 256 / 256) for token in vocabulary.tokens)
    return replace(vocabulary, scores=tuple(scores))


def unigram() -> Vocabulary:
    pieces = _stretches(f" {text}".replace(" ", SPACE) for text in learnt_texts().values())
    return replace(_scored(_of("t5", pieces)), charsmap=tiny_charsmap())


def plamo(model: str) -> Vocabulary:
    return _scored(_of(model, _stretches(learnt_texts().values()), byte_fallback=True))


def rwkv() -> Vocabulary:
    pieces = [*(bytes([byte]) for byte in range(256)), *map(str.encode, _stretches(learnt_texts().values()))]
    return _of("rwkv", (repr(piece)[2:-1] for piece in pieces))


def wordpiece() -> Vocabulary:
    """It serves every setting of the normalizer."""
    splitters = [
        bert_splitter(lowercase=lower, strip_accents=strip) for lower in (True, False) for strip in (True, False)
    ]
    pieces = _stretches(word for split in splitters for text in learnt_texts().values() for word in split(text))
    return _of("bert", [*pieces, *(SPACE + piece for piece in pieces)])
