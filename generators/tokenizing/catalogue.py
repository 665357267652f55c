"""Every vocabulary-only file that the suite makes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gguf_conformance.architectures import Key
from gguf_conformance.architectures import keys as k
from gguf_conformance.architectures.keys import tokenizer_defaults as defaults
from gguf_conformance.architectures.keys.tokenizer_defaults import CONTROL, NORMAL, UNKNOWN, USER_DEFINED
from gguf_conformance.architectures.registry import ARCHITECTURE_KEY
from gguf_conformance.container import Value, ValueType, save
from gguf_conformance.reference.convert.vocabulary.pre_tokenizers import KNOWN

from ..vocabularies import SPECIAL_TOKENS, Vocabulary
from . import kinds

# Every file has these. The first user-defined token is the start of the second, which must win over it.
_ADDED = {
    **dict.fromkeys([*SPECIAL_TOKENS.values(), "<|im_start|>", "<|im_end|>", "<mask>", "[MASK]"], CONTROL),
    **dict.fromkeys(sorted(frozenset().union(*defaults.OWN_STOP_SPELLINGS.values())), CONTROL),
    SPECIAL_TOKENS["unknown"]: UNKNOWN,
    "<think>": USER_DEFINED,
    "<think>>": USER_DEFINED,
}


@dataclass(frozen=True)
class TinyVocabulary:
    name: str
    make: Callable[[], Vocabulary]
    mode: str = ""
    settings: Mapping[str, bool | str] = field(default_factory=dict)
    # Further tokens, with their types.
    added: Mapping[str, int] = field(default_factory=dict)
    # The roles for which the file names a token.
    roles: tuple[str, ...] = tuple(SPECIAL_TOKENS)
    architecture: str = "llama"
    model_name: str = "Tiny vocabulary"

    def metadata(self) -> dict[str, Value]:
        words = self.make()
        entries = dict(zip(words.tokens, words.types, strict=True)) | _ADDED | dict(self.added)
        tokens = tuple(entries)
        values: dict[Key[Any], Any] = {
            k.TOKENIZER_MODEL: words.model,
            k.PRE_TOKENIZER: words.pre,
            k.TOKENS: tokens,
            k.TOKEN_TYPES: tuple(entries.values()),
            k.SCORES: words.scores and words.scores + (0.0,) * (len(tokens) - len(words.scores)),
            k.MERGES: words.merges,
            k.CHARSMAP: words.charsmap,
            **{k.SPECIAL_IDS[role]: tokens.index(SPECIAL_TOKENS[role]) for role in self.roles},
        }
        stated = {key.name: key.encode(value) for key, value in values.items() if value is not None}
        for name, value in self.settings.items():
            stated[f"tokenizer.ggml.{name}"] = Value(
                ValueType.STRING if isinstance(value, str) else ValueType.BOOL, value
            )
        general = {ARCHITECTURE_KEY: self.architecture, "general.name": self.model_name}
        return {name: Value(ValueType.STRING, text) for name, text in general.items()} | stated

    def write(self, path: Path) -> Path:
        save(path, self.metadata(), [])
        return path


def _bpe(pre: str, mode: str = "", **details: Any) -> TinyVocabulary:
    return TinyVocabulary(pre, partial(kinds.bpe, pre), mode, **details)


_BOTH_ENDS = {"add_bos_token": True, "add_eos_token": True}
_LIKE_T5 = {"add_space_prefix": True, "remove_extra_whitespaces": True}


def _of_each_kind() -> Iterator[TinyVocabulary]:
    yield from map(_bpe, sorted(KNOWN))
    yield TinyVocabulary("hybriddna", kinds.hybriddna)
    yield TinyVocabulary("spm", kinds.spm)
    yield TinyVocabulary("wordpiece", kinds.wordpiece)
    yield TinyVocabulary("unigram", kinds.unigram, settings=_LIKE_T5)
    yield TinyVocabulary("rwkv", kinds.rwkv)
    yield from (TinyVocabulary(model, partial(kinds.plamo, model)) for model in ("plamo2", "plamo3"))


def _with_settings() -> Iterator[TinyVocabulary]:
    yield _bpe("qwen2", "bos-and-eos", settings=_BOTH_ENDS)
    yield _bpe("qwen2", "clean-spaces", settings={"clean_spaces": True})
    yield _bpe("llama-bpe", "flags-off", settings={"add_bos_token": False, "clean_spaces": False})
    yield _bpe("gemma4", "bos-regardless", settings={"add_bos_token": False})
    yield _bpe("domyn-small", "space-first", settings={"metaspace.prepend_scheme": "first"})
    yield _bpe("whitespace", "lowercase", settings={"normalizer.lowercase": True})
    yield TinyVocabulary("spm", kinds.spm, "eos-only", {"add_bos_token": False, "add_eos_token": True})
    yield TinyVocabulary("spm", kinds.spm, "no-space-prefix", {"add_space_prefix": False})
    yield TinyVocabulary("wordpiece", kinds.wordpiece, "cased", {"normalizer.lowercase": False})
    yield TinyVocabulary("wordpiece", kinds.wordpiece, "accents", {"normalizer.strip_accents": False})
    yield TinyVocabulary("unigram", kinds.unigram, "extra-spaces", {"add_space_prefix": True})
    yield TinyVocabulary("unigram", kinds.unigram, "nfc", _LIKE_T5 | {"normalizer.nfc": True})
    yield TinyVocabulary("plamo2", partial(kinds.plamo, "plamo2"), "bos-and-eos", _BOTH_ENDS)


def _with_stop_tokens() -> Iterator[TinyVocabulary]:
    """These are typed as normal ones, since the loader has to know them by their spelling."""
    _, turn_ends = defaults.END_CLOSES_A_MESSAGE
    spellings = {
        "spelled": sorted(defaults.STOP_SPELLINGS - turn_ends - defaults.STOPS_WITH_PLAIN_END_TAG),
        "harmony": ["<|end|>", "<|call|>", "<|return|>", *sorted(defaults.ALWAYS_SHOWN)],
        "solar": ["<|end|>", "<|calls|>", "<|flush|>"],
        "tool-response": ["</s>", "<|tool_response>"],
    }
    # A role takes one token, so each of its spellings needs a file.
    by_role = [defaults.SPECIAL_SPELLINGS[role].split() for role in defaults.STOP_ROLES if role.startswith("fim_")]
    for place in range(max(map(len, by_role))):
        spellings[f"fim-{place + 1}"] = [each[place] for each in by_role if place < len(each)]
    for mode, tokens in spellings.items():
        added = dict.fromkeys(tokens, NORMAL)
        yield TinyVocabulary("stops", partial(kinds.bpe, "qwen2"), mode, added=added, roles=("bos", "eos"))


def _changed_by_the_loader() -> Iterator[TinyVocabulary]:
    """Some special tokens take the spaces beside them, by the model's architecture or by its name."""
    for architecture in ("jina-bert-v3", "nomic-bert-moe"):
        # With extra spaces removed, the text before a token would lose them anyway.
        settings = _BOTH_ENDS | {"add_space_prefix": True}
        yield TinyVocabulary("unigram", kinds.unigram, settings=settings, architecture=architecture)
    yield _bpe("modern-bert", architecture="modern-bert", model_name="Tiny modern-bert")
    added = dict.fromkeys(("<unk>", "<s>", "</s>", "<|endoftext|>"), CONTROL)
    yield TinyVocabulary("spm", kinds.spm, added=added, architecture="phi3", model_name="Tiny Phi-3")


def tiny_vocabularies() -> list[TinyVocabulary]:
    return [*_of_each_kind(), *_with_settings(), *_with_stop_tokens(), *_changed_by_the_loader()]
