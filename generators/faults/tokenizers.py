"""Faults in the vocabulary."""

from dataclasses import replace

from gguf_conformance.architectures import keys
from gguf_conformance.container import Value, ValueType

from ..drafts import Draft, text, u32
from .fault import acceptable, refused, silent

_TOKENS, _TYPES, _MERGES, _PRE = (key.name for key in (keys.TOKENS, keys.TOKEN_TYPES, keys.MERGES, keys.PRE_TOKENIZER))


def _resized(draft: Draft, key: str, change: int) -> Draft:
    array = draft.metadata[key]
    return draft.keys({key: replace(array, data=(array.data * 2)[: len(array.data) + change])})


FAULTS = (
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
        lambda d: d.items(_TOKENS, {d.token_id("<0xE2>"): "gone"}),
        base="llama/plain",
    ),
    refused("named-phi-3", "tokenizer.name-quirk", lambda d: d.keys({"general.name": text("Distilled from Phi-3")})),
)
