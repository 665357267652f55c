"""Tell from a vocabulary's tokens which kind of tokenizer it was made for, whatever the file calls it."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ..architectures import KeyFault, ModelView, keys
from ..architectures.keys import tokenizer_defaults as defaults
from .rule import Blocked
from .subject import Subject

# How each family of vocabularies shows where a word starts, or that it goes on.
_BYTE_LEVEL, _ESCAPED, _PLAIN, _CONTINUED = "Ġ", "▁", " ", "##"
_MARK = re.compile(rf"(?:{_BYTE_LEVEL}|{_ESCAPED}|{_PLAIN}|{_CONTINUED})(?=\w)")
_MARK_OF_LABEL = {
    **dict.fromkeys(("gpt2", "hybriddna"), _BYTE_LEVEL),
    **dict.fromkeys(("llama", "gemma4", "t5", "bert"), _ESCAPED),
    **dict.fromkeys(("rwkv", "plamo2", "plamo3"), _PLAIN),
}
# Real vocabularies have their own mark on a fifth of their tokens or more, and another on a handful.
_SAMPLE, _LEAST_SHARE, _LEAST_LEAD = 4096, 0.005, 4


@dataclass(frozen=True)
class Mislabel:
    key: str
    expected: str
    actual: str
    # What the tokens are, and what to do, in words.
    tokens: str
    remedy: str = "convert the model again"


def mislabel_of(subject: Subject) -> Mislabel | None:
    """The file's label, if a tokenizer of that kind cannot read text with these tokens."""
    view = subject.view
    label, pre = subject.needs(keys.TOKENIZER_MODEL), subject.needs(keys.PRE_TOKENIZER)
    if label not in _MARK_OF_LABEL or pre == "soprano":
        return None
    marks, sampled = _marks(subject)
    own = _ESCAPED if pre in defaults.ESCAPING_SPACES else _MARK_OF_LABEL[label]
    mark, count = next(iter(marks.most_common(1)), (own, 0))
    if count < max(2, _LEAST_SHARE * sampled) or (mark != own and count < _LEAST_LEAD * marks[own]):
        return None
    if mark == _CONTINUED:
        remedy = "llama.cpp needs ▁ before each word in its place; convert the model again"
        return Mislabel(keys.TOKENS.name, "▁word, piece", "word, ##piece", "WordPiece's, still marked by ##", remedy)
    if mark == _BYTE_LEVEL and own != mark and _MARK_OF_LABEL[label] == mark:
        return Mislabel(keys.PRE_TOKENIZER.name, "one for bytes", pre, "byte-level BPE's, with Ġ for a space")
    expected, tokens = _kind_with(mark, view)
    if mark != own or _cannot_stand_in(label, expected, view):
        return Mislabel(keys.TOKENIZER_MODEL.name, expected, label, tokens)
    return None


def better_label(subject: Subject) -> str | None:
    """Where the file's kind of tokenizer reads the tokens, and chooses among them in the wrong way."""
    label, view = subject.needs(keys.TOKENIZER_MODEL), subject.view
    if label not in ("llama", "t5"):
        return None
    subject.needs(keys.SCORES)
    subject.needs(keys.TOKEN_TYPES)
    scores = _normal_scores(view)
    if len(scores) <= 1:
        return "gemma4" if _has_merges(view) else None
    return "llama" if label == "t5" and _has_byte_tokens(view) and all(score % 1 == 0 for score in scores) else None


def is_borne_out(label: str, view: ModelView) -> bool:
    """Whether the file holds what that kind of tokenizer needs beside its tokens."""
    if label == "gpt2":
        pre = view.stored(keys.PRE_TOKENIZER)
        return _has_merges(view) and pre is not None and pre.data in defaults.PRE_TOKENIZERS and pre.data != "default"
    if label == "llama":
        return len(_normal_scores(view)) > 1 and _has_byte_tokens(view)
    if label == "t5":
        return view.stored(keys.CHARSMAP) is not None
    return "[UNK]" in view.token_ids if label == "bert" else label == "gemma4" and _has_merges(view)


def require_its_kind(subject: Subject) -> None:
    """For a rule whose findings would be only symptoms of a wrong label."""
    if mislabel := mislabel_of(subject):
        raise Blocked(f"{mislabel.key} is of the wrong kind of tokenizer")


def without_symptoms(subject: Subject, faults: Iterable[KeyFault]) -> list[KeyFault]:
    """A vocabulary that is wrongly called BPE has no merges, and the label is the fault."""
    return [fault for fault in faults if not (fault.subject == keys.MERGES.name and _is_mislabelled(subject))]


def _has_merges(view: ModelView) -> bool:
    """Whether the file holds any, even if its kind of tokenizer does not read them."""
    stored = view.stored(keys.MERGES)
    return bool(stored and stored.item_type is not None and stored.data)


def _has_byte_tokens(view: ModelView) -> bool:
    return "<0x0A>" in view.token_ids or "<0xE2>" in view.token_ids


def _normal_scores(view: ModelView) -> set[float]:
    pairs = zip(view[keys.SCORES], view[keys.TOKEN_TYPES], strict=True)
    return {score for score, kind in pairs if kind == defaults.NORMAL}


def _is_scored(view: ModelView) -> bool:
    """Whether the normal tokens' scores differ. Many rules ask, so no loop in Python goes through them all."""
    scores = view[keys.SCORES]
    if not scores or scores.count(scores[0]) == len(scores):
        return False
    normal = (score for score, kind in zip(scores, view[keys.TOKEN_TYPES], strict=True) if kind == defaults.NORMAL)
    first = next(normal, None)
    return any(score != first for score in normal)


def _is_mislabelled(subject: Subject) -> bool:
    try:
        return mislabel_of(subject) is not None
    except Blocked:
        return False


def _marks(subject: Subject) -> tuple[Counter[str], int]:
    """Among an even sample of the normal tokens; and the size of that sample."""
    tokens, types = subject.needs(keys.TOKENS), subject.needs(keys.TOKEN_TYPES)
    subject.needs(keys.SCORES)
    step = len(tokens) // _SAMPLE + 1
    normal = [token for token, kind in zip(tokens[::step], types[::step], strict=True) if kind == defaults.NORMAL]
    return Counter(found[0] for found in map(_MARK.match, normal) if found), len(normal)


def _kind_with(mark: str, view: ModelView) -> tuple[str, str]:
    """The label for a vocabulary with this mark, and a description of its tokens."""
    if mark == _BYTE_LEVEL:
        return "gpt2", "byte-level BPE's, with Ġ for a space"
    if mark == _PLAIN:
        if _has_byte_tokens(view):
            return "plamo2", "PLaMo's, with plain spaces and byte tokens"
        if r"\x80" in view.token_ids:
            return "rwkv", "RWKV's, with plain spaces and escaped bytes"
        return "tokens with Ġ or ▁ for a space", "decoded text, with plain spaces"
    is_scored = _is_scored(view)
    if _has_merges(view) and not is_scored:
        return "gemma4", "those of a BPE with ▁ for a space"
    if _has_byte_tokens(view):
        return "llama", "SentencePiece's, with ▁ for a space and byte tokens"
    # WordPiece drops spaces, so it has no token for one alone.
    if _ESCAPED not in view.token_ids and (not is_scored or "[UNK]" in view.token_ids):
        return "bert", "WordPiece's, with no token for a space"
    return "t5", "a Unigram model's, with ▁ for a space and no byte tokens"


def _cannot_stand_in(label: str, expected: str, view: ModelView) -> bool:
    """Among kinds that share a mark. Those that differ only in which pieces they choose can."""
    if label == "bert":
        return expected != label and "[UNK]" not in view.token_ids and _ESCAPED in view.token_ids
    if label == "rwkv":
        return expected == "plamo2"
    if expected in ("bert", "rwkv"):
        return True
    # A SentencePiece BPE may also lack byte tokens; a table of normalizations is written only for Unigram.
    return expected == "t5" and label != expected and view.stored(keys.CHARSMAP) is not None
