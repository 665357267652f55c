"""BPE vocabularies, by the tokenizers library."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial

import regex

from ...architectures import ModelView
from ...architectures import keys as k
from ...architectures.keys.tokenizer_defaults import byte_alphabet
from ..convert.vocabulary.pre_tokenizers import KNOWN, PreTokenizer, first_alike
from ..convert.vocabulary.vocabulary import SPACE, flag_key
from .algorithm import Algorithm, NoReference, unescape_spaces

_BYTES = {character: bytes([byte]) for byte, character in enumerate(byte_alphabet())}

DNA_TAGS = DNA_START, DNA_END, DNA_UNKNOWN = "<dna>", "</dna>", "<oov>"
# It keeps the token for six bases apart from the word that has the same letters.
KMER_MARK = "\ue000"
_KMER_LENGTH = 6


@cache
def word_splitter(splitter: PreTokenizer) -> Callable[[str], list[str]]:
    """Gives the pieces within which merges apply, in the vocabulary's alphabet."""
    from tokenizers import Regex, normalizers, pre_tokenizers

    steps: list[pre_tokenizers.PreTokenizer] = [pre_tokenizers.WhitespaceSplit()] if splitter.drops_spaces else []
    steps += [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitter.patterns]
    if splitter.alphabet == "bytes":
        steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    sequence = pre_tokenizers.Sequence(steps)

    def split(text: str) -> list[str]:
        for pattern, replacement in splitter.replaces:
            text = regex.sub(pattern, replacement, text)
        if splitter.lowercases:
            text = normalizers.Lowercase().normalize_str(text)
        if splitter.alphabet == "escaped":
            text = text.replace(" ", SPACE)
        return [word for word, _ in sequence.pre_tokenize_str(text)]

    return split


def bpe(view: ModelView) -> Algorithm:
    from tokenizers import models

    name, kind, ids = view[k.PRE_TOKENIZER], view[k.TOKENIZER_MODEL], view.token_ids
    if name not in KNOWN or KNOWN[name].drops_spaces != (kind == "whitespace"):
        raise NoReference(f"there is no reference for a '{kind}' tokenizer with the pre-tokenizer '{name}'")
    splitter = KNOWN[name]._replace(lowercases=view[k.LOWERCASE]) if kind == "whitespace" else KNOWN[name]
    # The left half may itself start with a space.
    halves = ((merge[:1], *merge[1:].partition(" ")) for merge in dict.fromkeys(view[k.MERGES]))
    pairs = ((first + rest, right) for first, rest, _, right in halves)
    merges = [(left, right) for left, right in pairs if left in ids and right in ids and left + right in ids]
    unknown = view[k.SPECIAL_IDS["unknown"]]
    options = {"unk_token": view[k.TOKENS][unknown]} if name == "soprano" and unknown >= 0 else {}
    falls_back = splitter.alphabet != "bytes" and not options
    model = models.BPE(ids, merges, byte_fallback=falls_back, ignore_merges=splitter.ignores_merges, **options)
    split = word_splitter(splitter)

    def encode(text: str) -> list[int]:
        return [token.id for word in split(text) for token in model.tokenize(word)]

    spellers: dict[str, Callable[[str], bytes]] = {"bytes": _bytes_of, "escaped": unescape_spaces, "plain": str.encode}
    if kind != "hybriddna" or not all(tag in ids for tag in DNA_TAGS):
        return Algorithm(first_alike(name), encode, spellers[splitter.alphabet])
    if view[flag_key("dna_auto_tags")]:
        raise NoReference("there is no reference for DNA that is found without tags")
    return Algorithm(kind, partial(_with_dna, ids, encode), _bases_or_bytes)


def _bytes_of(token: str) -> bytes:
    return b"".join(_BYTES.get(character) or character.encode() for character in token)


def _bases_or_bytes(token: str) -> bytes:
    return token[:-1].rstrip("N").encode() if token.endswith(KMER_MARK) else _bytes_of(token)


def _with_dna(ids: Mapping[str, int], encode: Callable[[str], list[int]], text: str) -> list[int]:
    """Between a pair of tags, each six bases are a token."""
    padding = "N" if "A".ljust(_KMER_LENGTH, "N") + KMER_MARK in ids else "A"
    found = []
    for place, part in enumerate(re.split(f"{DNA_START}(.*?){DNA_END}", text, flags=re.S)):
        if place % 2 == 0:
            found += encode(part)
            continue
        bases = part.strip().upper()
        kmers = (bases[start : start + _KMER_LENGTH] for start in range(0, len(bases), _KMER_LENGTH))
        tokens = (
            DNA_UNKNOWN if kmer.strip("ACGT") else kmer.ljust(_KMER_LENGTH, padding) + KMER_MARK for kmer in kmers
        )
        found += [ids.get(token, ids[DNA_UNKNOWN]) for token in (DNA_START, *tokens, DNA_END)]
    return found
