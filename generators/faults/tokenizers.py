"""Faults in the vocabulary, and in how a model that embeds or ranks uses it."""

from collections.abc import Callable
from dataclasses import replace

from gguf_conformance.architectures import Slot, keys
from gguf_conformance.architectures.keys.tokenizer_defaults import BYTE, CONTROL, NORMAL
from gguf_conformance.container import Value, ValueType

from ..drafts import Draft, text, u32
from ..weights import tensor_for
from .fault import acceptable, refused, silent, valid

_TOKENS, _TYPES, _MERGES, _PRE = (key.name for key in (keys.TOKENS, keys.TOKEN_TYPES, keys.MERGES, keys.PRE_TOKENIZER))
_MODEL, _SCORES, _ADD_BOS, _ADD_EOS = (
    key.name for key in (keys.TOKENIZER_MODEL, keys.SCORES, keys.ADD_BOS, keys.ADD_EOS)
)
_BOS, _EOS = keys.SPECIAL_IDS["bos"].name, keys.SPECIAL_IDS["eos"].name
_TRUE, _FALSE = Value(ValueType.BOOL, True), Value(ValueType.BOOL, False)
_CLS, _LAST, _RANK = u32(2), u32(3), u32(4)


def _resized(draft: Draft, key: str, change: int) -> Draft:
    array = draft.metadata[key]
    return draft.keys({key: replace(array, data=(array.data * 2)[: len(array.data) + change])})


def _labelled(draft: Draft, label: str) -> Draft:
    return draft.keys({_MODEL: text(label)})


def _respelled(draft: Draft, spell: Callable[[str], str]) -> Draft:
    """Each normal token."""
    pairs = enumerate(zip(draft.metadata[_TOKENS].data, draft.metadata[_TYPES].data, strict=True))
    return draft.items(_TOKENS, {at: spell(token) for at, (token, kind) in pairs if kind == NORMAL})


def _as_bert_spells(token: str) -> str:
    return token[1:] if token.startswith("▁") else f"##{token}"


def _cased(draft: Draft) -> Draft:
    return _respelled(draft, lambda token: token.title() if token.startswith("▁") and len(token) > 2 else token)


def _scored_by_rank(draft: Draft) -> Draft:
    return draft.items(_SCORES, {at: -float(at) for at in range(len(draft.metadata[_SCORES].data))})


def _ranker(draft: Draft, labels: tuple[str, ...], *, head: bool = True) -> Draft:
    """Qwen 3, as its rerankers are converted."""
    ranking = draft.keys(
        {"qwen3.pooling_type": _RANK, "qwen3.classifier.output_labels": Value.array(ValueType.STRING, labels)}
    )
    shape = (draft.metadata["qwen3.embedding_length"].data, len(labels))
    return ranking.with_tensor(tensor_for(Slot("cls.output.weight", shape), "F32", "ranker")) if head else ranking


_KINDS = (
    silent("bpe-labelled-spm", "tokenizer.kind", lambda d: _labelled(d, "llama")),
    silent("bpe-labelled-wordpiece", "tokenizer.kind", lambda d: _labelled(d, "bert")),
    silent("bpe-with-escaping-pre-tokenizer", "tokenizer.kind", lambda d: d.keys({_PRE: text("sarvam-moe")})),
    refused("spm-labelled-bpe", "tokenizer.kind", lambda d: _labelled(d, "gpt2"), base="llama/plain"),
    silent("unigram-labelled-wordpiece", "tokenizer.kind", lambda d: _labelled(d, "bert"), base="nomic-bert-moe/plain"),
    silent("wordpiece-labelled-spm", "tokenizer.kind", lambda d: _labelled(d, "llama"), base="bert/plain"),
    silent("wordpiece-marks-kept", "tokenizer.kind", lambda d: _respelled(d, _as_bert_spells), base="bert/plain"),
    acceptable(
        "gemma4-labelled-spm",
        "tokenizer.algorithm",
        lambda d: _labelled(d, "llama").keys({_SCORES: None}),
        base="gemma4/plain",
    ),
    acceptable(
        "spm-labelled-unigram", "tokenizer.algorithm", lambda d: _labelled(_scored_by_rank(d), "t5"), base="llama/plain"
    ),
    acceptable("cased-vocabulary-lowercased", "tokenizer.lowercased", _cased, base="bert/plain"),
    valid("cased-vocabulary", lambda d: _cased(d).keys({keys.LOWERCASE.name: _FALSE}), base="bert/plain"),
)

_SPECIAL_TOKENS = (
    silent(
        "bos-added-and-absent",
        "tokenizer.added-token-missing",
        lambda d: d.keys({_PRE: text("glm4"), _ADD_BOS: _TRUE, _BOS: None}),
    ),
    silent(
        "eos-added-and-absent",
        "tokenizer.added-token-missing",
        lambda d: d.keys({_ADD_EOS: _TRUE, _EOS: None}),
        base="gemma4/plain",
    ),
    acceptable("bos-falls-to-text", "tokenizer.special-id-missing", lambda d: d.keys({_ADD_BOS: _TRUE, _BOS: None})),
    acceptable("eos-falls-to-text", "tokenizer.special-id-missing", lambda d: d.keys({_EOS: None})),
    valid("bos-neither-added-nor-named", lambda d: d.keys({_ADD_BOS: _FALSE, _BOS: None})),
    acceptable("eos-is-a-word", "tokenizer.special-is-text", lambda d: d.keys({_EOS: u32(d.token_id("Ġthe"))})),
    acceptable("eos-after-every-prompt", "tokenizer.eos-after-prompt", lambda d: d.keys({_ADD_EOS: _TRUE})),
    valid("eos-for-last-pooling", lambda d: d.keys({_ADD_EOS: _TRUE, "llama.pooling_type": _LAST})),
    acceptable(
        "word-typed-as-control", "tokenizer.hidden-text", lambda d: d.items(_TYPES, {d.token_id("Ġthe"): CONTROL})
    ),
)

_POOLING = (
    silent("unknown-pooling", "pooling.unknown", lambda d: d.keys({"bert.pooling_type": u32(7)}), base="bert/plain"),
    acceptable(
        "rank-without-head", "pooling.rank-head", lambda d: _ranker(d, ("yes", "no"), head=False), base="qwen3/plain"
    ),
    acceptable("rank-by-one-class", "pooling.rank-head", lambda d: _ranker(d, ("yes",)), base="qwen3/plain"),
    acceptable(
        "rank-by-pooler-alone",
        "pooling.rank-head",
        lambda d: d.keys({"bert.pooling_type": _RANK}).without("cls.output.weight", "cls.output.bias"),
        base="bert/all-tensors",
    ),
    valid("reranker", lambda d: _ranker(d, ("yes", "no")), base="qwen3/plain"),
    valid(
        "reranker-with-one-layer",
        lambda d: d.keys({"jina-bert-v2.pooling_type": _RANK}),
        base="jina-bert-v2/all-tensors",
    ),
    acceptable(
        "cls-pooling-without-bos",
        "pooling.first-token",
        lambda d: d.keys({"modern-bert.pooling_type": _CLS, _ADD_BOS: _FALSE}),
        base="modern-bert/plain",
    ),
    acceptable("causal-cls-pooling", "pooling.first-token", lambda d: d.keys({"llama.pooling_type": _CLS})),
    valid(
        "cls-pooling-of-wordpiece", lambda d: d.keys({"bert.pooling_type": _CLS, _ADD_BOS: _FALSE}), base="bert/plain"
    ),
    valid(
        "encoder-without-pooling", lambda d: d.keys({"bert.pooling_type": None}), "pooling.unstated", base="bert/plain"
    ),
)

FAULTS = (
    *(*_KINDS, *_SPECIAL_TOKENS, *_POOLING),
    refused("unknown-pre-tokenizer", "tokenizer.pre-unknown", lambda d: d.keys({_PRE: text("acme-9")})),
    acceptable("no-pre-tokenizer", "tokenizer.pre-missing", lambda d: d.keys({_PRE: None})),
    refused("no-merges", "keys.missing", lambda d: d.keys({_MERGES: None})),
    silent("empty-merges", "tokenizer.merges-empty", lambda d: d.keys({_MERGES: Value.array(ValueType.STRING, [])})),
    refused("duplicate-token", "tokenizer.duplicate-token", lambda d: d.items(_TOKENS, {d.token_id("Ġthe"): "a"})),
    refused("too-few-token-types", "keys.array-length", lambda d: _resized(d, _TYPES, -1)),
    acceptable("too-many-token-types", "tokenizer.array-surplus", lambda d: _resized(d, _TYPES, 1)),
    acceptable(
        "special-id-out-of-range",
        "tokenizer.special-id-range",
        lambda d: d.keys({keys.SPECIAL_IDS["eos"].name: u32(1 << 20)}),
    ),
    acceptable(
        "byte-missing-from-bpe", "tokenizer.byte-tokens", lambda d: d.items(_TOKENS, {d.token_id("~"): "~gone~"})
    ),
    acceptable(
        "byte-token-missing",
        "tokenizer.byte-tokens",
        lambda d: d.items(_TOKENS, {d.token_id("<0xE2>"): "gone"}).items(_TYPES, {d.token_id("<0xE2>"): NORMAL}),
        base="llama/plain",
    ),
    refused("letter-typed-as-byte", "tokenizer.byte-type", lambda d: d.items(_TYPES, {d.token_id("a"): BYTE})),
    refused("named-phi-3", "tokenizer.name-quirk", lambda d: d.keys({"general.name": text("Distilled from Phi-3")})),
)
