"""The tokenizer's keys. Their samples come from the generated vocabulary, not from here."""

from collections.abc import Callable
from typing import Any, Unpack

from ...container.values import ValueType
from ..key import REQUIRED, Form, Key, KeyDetails, KeyFault, Use, u32
from ..view import ModelView
from . import tokenizer_defaults as defaults


def _has_vocabulary(model: ModelView) -> bool:
    return model[TOKENIZER_MODEL] not in defaults.VOCABULARY_FREE


def _is_bpe(model: ModelView) -> bool:
    return model[TOKENIZER_MODEL] in defaults.BPE


def _key(name: str, value_type: ValueType, default: Any, **details: Unpack[KeyDetails]) -> Key[Any]:
    details = {"when": _has_vocabulary, "prefixed": False, **details}
    return Key(f"tokenizer.ggml.{name}", value_type, None, default, **details)


def _list(name: str, item: ValueType, default: Any, **details: Unpack[KeyDetails]) -> Key[tuple[Any, ...]]:
    details = {"form": Form.LIST, "refuses_scalar": True, "item_types": (item,), **details}
    return _key(name, item, default, **details)


def _flag(name: str, default: Any, **details: Unpack[KeyDetails]) -> Key[bool]:
    return _key(name, ValueType.BOOL, default, **details)


def _pre_tokenizer(model: ModelView, stored: str) -> str:
    if model[TOKENIZER_MODEL] == "gemma4":
        return "gemma4"
    return (stored or "default") if _is_bpe(model) else ""


def _name_empty_tokens(model: ModelView, tokens: tuple[str, ...]) -> tuple[str, ...]:
    if "" not in tokens:
        return tokens
    return tuple(token or f"[EMPTY_{token_id}]" for token_id, token in enumerate(tokens))


def _one_per_token(short_name: str) -> Callable[[ModelView, tuple[Any, ...]], tuple[Any, ...]]:
    def meaning(model: ModelView, items: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(items) < model.vocab:
            name = f"tokenizer.ggml.{short_name}"
            raise KeyFault("array-length", name, "shorter than the token list", model.vocab, len(items))
        return items[: model.vocab]

    return meaning


def _merges_default(model: ModelView) -> tuple[str, ...]:
    model.require(not _is_bpe(model) or model[PRE_TOKENIZER] == "kimi-k2", MERGES, "string array")
    return ()


TOKENIZER_MODEL: Key[str] = _key("model", ValueType.STRING, REQUIRED, when=None, choices=defaults.MODELS)
PRE_TOKENIZER: Key[str] = _key("pre", ValueType.STRING, "", when=None, use=Use.MINIMAL, meaning=_pre_tokenizer)
TOKEN_TYPE_COUNT: Key[int] = _key("token_type_count", ValueType.U32, 0, when=None, use=Use.ALL_KEYS)
TOKENS = _list("tokens", ValueType.STRING, REQUIRED, meaning=_name_empty_tokens)
SCORES: Key[tuple[float, ...]] = _list(
    "scores",
    ValueType.F32,
    lambda model: (0.0,) * len(model[TOKENS]),
    use=Use.MINIMAL,
    item_types=(ValueType.F32, ValueType.I32),
    meaning=_one_per_token("scores"),
)
TOKEN_TYPES: Key[tuple[int, ...]] = _list(
    "token_type",
    ValueType.I32,
    lambda model: (1,) * len(model[TOKENS]),
    use=Use.MINIMAL,
    meaning=_one_per_token("token_type"),
)
MERGES: Key[tuple[str, ...]] = _list("merges", ValueType.STRING, _merges_default, use=Use.MINIMAL, when=_is_bpe)
CHARSMAP = _list(
    "precompiled_charsmap",
    ValueType.U8,
    (),
    item_types=(ValueType.U8, ValueType.I8),
    when=lambda model: model[TOKENIZER_MODEL] == "t5",
    meaning=lambda model, items: tuple(item & 0xFF for item in items),
)
SUPPRESS_TOKENS = _list(
    "suppress_tokens",
    ValueType.I32,
    (),
    use=Use.ALL_KEYS,
    meaning=lambda model, ids: tuple(token_id for token_id in ids if 0 <= token_id < model.vocab),
)
VOCAB_SIZE = u32("vocab_size", 300, 0, use=Use.MINIMAL, when=lambda model: not _has_vocabulary(model))
# For loaders that also read it beside a token list.
STATED_VOCAB_SIZE = u32(
    "vocab_size",
    lambda model: len(model[TOKENS]) or VOCAB_SIZE.sample,
    lambda model: len(model[TOKENS]),
    use=Use.MINIMAL,
)


def _spelled_ids(model: ModelView, role: str) -> list[int]:
    spellings = defaults.SPECIAL_SPELLINGS.get(role, "").split()
    return sorted(model.token_ids[token] for token in spellings if token in model.token_ids)


def _assumed_id(model: ModelView, role: str) -> int:
    if role == "bos" and model[PRE_TOKENIZER] in defaults.WITHOUT_BOS_ID:
        return defaults.NO_TOKEN
    token_id = defaults.SPECIAL_IDS.get(model[TOKENIZER_MODEL], {}).get(role, model.vocab)
    return token_id if token_id < model.vocab else next(iter(_spelled_ids(model, role)), defaults.NO_TOKEN)


def _special_id(role: str, use: Use, old_spelling: Key[int] | None = None) -> Key[int]:
    def meaning(model: ModelView, token_id: int) -> int:
        # An id outside the vocabulary is ignored, and the old spelling wins over the new.
        candidates = (model[old_spelling] if old_spelling else defaults.NO_TOKEN, token_id)
        return next((found for found in candidates if 0 <= found < model.vocab), _assumed_id(model, role))

    return _key(
        f"{role}_token_id",
        ValueType.U32,
        defaults.NO_TOKEN,
        use=use,
        meaning=meaning,
        alternatives=lambda model: () if old_spelling and model.stored(old_spelling) else _spelled_ids(model, role),
    )


OLD_SPECIAL_IDS: dict[str, Key[int]] = {
    role: _key(
        f"{old}_token_id", ValueType.U32, defaults.NO_TOKEN, use=Use.NAMED, spells=f"tokenizer.ggml.{role}_token_id"
    )
    for role, old in (("fim_pre", "prefix"), ("fim_suf", "suffix"), ("fim_mid", "middle"))
}
# "seperator" is how files spell it.
SPECIAL_IDS = {
    **{role: _special_id(role, Use.PLAIN) for role in ("bos", "eos", "unknown", "padding", "seperator")},
    **{
        role: _special_id(role, Use.ALL_KEYS, OLD_SPECIAL_IDS.get(role))
        for role in ("mask", *defaults.SPECIAL_SPELLINGS)
    },
}

ADD_BOS = _flag(
    "add_bos_token",
    lambda model: model[TOKENIZER_MODEL] in ("llama", "bert") or model[PRE_TOKENIZER] in defaults.ADDING_BOS,
    meaning=lambda model, add: add or model[PRE_TOKENIZER] in defaults.ALWAYS_ADDING_BOS,
)
ADD_EOS = _flag("add_eos_token", lambda model: model[TOKENIZER_MODEL] == "t5", use=Use.ALL_KEYS)
ADD_SEP = _flag(
    "add_sep_token",
    lambda model: model[TOKENIZER_MODEL] == "bert" or model[PRE_TOKENIZER] in defaults.ADDING_SEP,
    use=Use.ALL_KEYS,
)
ADD_SPACE_PREFIX = _flag("add_space_prefix", lambda model: model[TOKENIZER_MODEL] == "llama")
CLEAN_SPACES = _flag(
    "clean_spaces",
    lambda model: model[TOKENIZER_MODEL] == "bert" or model[PRE_TOKENIZER] in defaults.CLEANING_SPACES,
    use=Use.ALL_KEYS,
)
LOWERCASE = _flag("normalizer.lowercase", lambda model: model[PRE_TOKENIZER] != "whitespace", use=Use.ALL_KEYS)
FLAGS = (
    *(ADD_BOS, ADD_EOS, ADD_SEP, ADD_SPACE_PREFIX, CLEAN_SPACES, LOWERCASE),
    _flag("normalizer.strip_accents", lambda model: model[LOWERCASE], use=Use.ALL_KEYS),
    _flag("normalizer.nfc", False, use=Use.ALL_KEYS),
    _flag("remove_extra_whitespaces", False, use=Use.ALL_KEYS),
    _flag("dna_auto_tags", False, use=Use.ALL_KEYS),
)
PREPEND_SCHEME: Key[str] = _key(
    "metaspace.prepend_scheme", ValueType.STRING, "never", use=Use.ALL_KEYS, choices=("never", "first", "always")
)

TOKENIZER: tuple[Key[Any], ...] = (
    *(VOCAB_SIZE, TOKENIZER_MODEL, PRE_TOKENIZER, TOKEN_TYPE_COUNT, TOKENS, SCORES, TOKEN_TYPES, MERGES),
    *(CHARSMAP, SUPPRESS_TOKENS, PREPEND_SCHEME),
    *SPECIAL_IDS.values(),
    *OLD_SPECIAL_IDS.values(),
    *FLAGS,
)

# Unigram models have the charsmap in one variant only, so that a saver that stops at it hides no other fault.
LATE_CHARSMAP = CHARSMAP.but(use=Use.ALL_KEYS)
