"""A small working vocabulary for each kind of tokenizer."""

import string
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from gguf_conformance.architectures.keys.tokenizer_defaults import (
    BYTE,
    CONTROL,
    NORMAL,
    UNKNOWN,
    UNUSED,
    USER_DEFINED,
    byte_alphabet,
)
from gguf_conformance.architectures.variant import Tokenizer

_CORPUS = (
    "the tiny model reads the tensors and then the saver writes the tensors to the other file "
    "hello world the model is the same model when the reader and the writer agree on everything"
)
_MERGE_COUNT = 29
_SPACE = "▁"

# The token for each role. None is at an id, or has a spelling, that the loader would assume.
SPECIAL_TOKENS = {
    "bos": "<|begin|>",
    "eos": "<|stop|>",
    "unknown": "<|what|>",
    "padding": "<|fill|>",
    "seperator": "<|between|>",
    "mask": "<|hidden|>",
    "eot": "<|turn_end|>",
    "eom": "<|message_end|>",
    **{f"fim_{role}": f"<|gap_{role}|>" for role in ("pre", "suf", "mid", "pad", "rep", "sep")},
}

CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

Entry = tuple[str, int]


@dataclass(frozen=True)
class Vocabulary:
    model: str
    tokens: tuple[str, ...] = ()
    types: tuple[int, ...] = ()
    pre: str | None = None
    scores: tuple[float, ...] | None = None
    merges: tuple[str, ...] | None = None
    charsmap: tuple[int, ...] | None = None


def learn_merges(space: str) -> list[tuple[str, str]]:
    words = [[space, *word] for word in _CORPUS.split()]
    merges: list[tuple[str, str]] = []
    while len(merges) < _MERGE_COUNT:
        counts = Counter(pair for word in words for pair in pairwise(word))
        left, right = min(counts, key=lambda pair: (-counts[pair], pair))
        merges.append((left, right))
        for word in words:
            for index in reversed(range(len(word) - 1)):
                if word[index : index + 2] == [left, right]:
                    word[index : index + 2] = [left + right]
    return merges


def _pieces(space: str) -> list[str]:
    return [left + right for left, right in learn_merges(space)]


def _typed(token_type: int, tokens: Iterable[str]) -> list[Entry]:
    return [(token, token_type) for token in tokens]


def _assemble(
    model: str,
    lead: list[Entry],
    body: list[Entry],
    *,
    scored: bool = False,
    pre: str | None = None,
    space: str | None = None,
    charsmap: tuple[int, ...] | None = None,
) -> Vocabulary:
    """`lead` holds the tokens at the ids that the loader assumes; `space` asks for merges."""
    added = [*_typed(CONTROL, [*SPECIAL_TOKENS.values(), "<|im_start|>", "<|im_end|>"]), ("<think>", USER_DEFINED)]
    entries = dict([*lead, *body, *added, ("<spare>", UNUSED)])
    scores = tuple(-index / 8 if kind == NORMAL else 0.0 for index, kind in enumerate(entries.values(), 1))
    merges = tuple(" ".join(pair) for pair in learn_merges(space)) if space else None
    return Vocabulary(model, tuple(entries), tuple(entries.values()), pre, scores if scored else None, merges, charsmap)


def _byte_fallback(space: str) -> list[Entry]:
    byte_tokens = _typed(BYTE, (f"<0x{byte:02X}>" for byte in range(256)))
    return [*byte_tokens, *_typed(NORMAL, [*_pieces(space), space, *string.ascii_lowercase])]


def _spm() -> Vocabulary:
    lead = [("<unk>", UNKNOWN), *_typed(CONTROL, ["<s>", "</s>"])]
    return _assemble("llama", lead, _byte_fallback(_SPACE), scored=True)


def _bpe(lead: Iterable[Entry] = ()) -> Vocabulary:
    alphabet = byte_alphabet()
    space = alphabet[0x20]
    return _assemble("gpt2", [*lead], _typed(NORMAL, [*alphabet, *_pieces(space)]), pre="qwen2", space=space)


def _chameleon() -> Vocabulary:
    # The graph masks the logits of the image tokens, which end at id 8195, and aborts if there are fewer.
    return _bpe(_typed(NORMAL, (f"IMG{index}" for index in range(8196))))


def _gemma4() -> Vocabulary:
    lead = [*_typed(CONTROL, ["<pad>", "<eos>", "<bos>"]), ("<unk>", UNKNOWN)]
    return _assemble("gemma4", lead, [*_byte_fallback(_SPACE), ("\n", NORMAL)], scored=True, space=_SPACE)


def _wordpiece() -> Vocabulary:
    lead = [
        ("<nothing>", CONTROL),
        *_typed(UNUSED, (f"[spare{index}]" for index in range(99))),
        *_typed(CONTROL, ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]),
    ]
    # llama.cpp marks the start of a word, where BERT marks the continuation.
    characters = string.ascii_lowercase + string.digits + ".,!?'"
    pieces = [*characters, *(_SPACE + character for character in characters), *_pieces(_SPACE)]
    return _assemble("bert", lead, _typed(NORMAL, pieces))


def tiny_charsmap() -> tuple[int, ...]:
    """A SentencePiece normalizer with one rule, H to h: a size, a double-array trie, and the replacements."""
    units = [0] * 512
    base_shift, has_leaf, is_value = 10, 1 << 8, 1 << 31
    units[0] = 256 << base_shift
    units[256 ^ ord("H")] = ord("H") | has_leaf | 1 << base_shift
    units[256 ^ ord("H") ^ 1] = is_value
    return tuple(struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + b"h\0")


def _unigram() -> Vocabulary:
    lead = [*_typed(CONTROL, ["<pad>", "</s>"]), ("<unk>", UNKNOWN)]
    pieces = [*_pieces(_SPACE), _SPACE, *string.ascii_letters, *string.digits, *string.punctuation]
    return _assemble("t5", lead, _typed(NORMAL, pieces), scored=True, charsmap=tiny_charsmap())


def _rwkv() -> Vocabulary:
    # Tokens are byte strings with Python's escapes.
    single_bytes = (repr(bytes([byte]))[2:-1] for byte in range(256))
    return _assemble("rwkv", [("<s>", CONTROL)], _typed(NORMAL, [*single_bytes, *_pieces(" ")]))


def _plamo(model: str) -> Vocabulary:
    lead = [("<|plamo:unk|>", UNKNOWN), *_typed(CONTROL, (f"<|plamo:{role}|>" for role in ("bos", "eos", "pad")))]
    return _assemble(model, lead, _byte_fallback(" "), scored=True)


_BUILDERS: dict[Tokenizer, Callable[[], Vocabulary]] = {
    "spm": _spm,
    "bpe": _bpe,
    "gemma4": _gemma4,
    "wordpiece": _wordpiece,
    "unigram": _unigram,
    "rwkv": _rwkv,
    "plamo2": lambda: _plamo("plamo2"),
    "plamo3": lambda: _plamo("plamo3"),
    "chameleon": _chameleon,
    "none": lambda: Vocabulary("none"),
}


@cache
def vocabulary(kind: Tokenizer) -> Vocabulary:
    return _BUILDERS[kind]()
