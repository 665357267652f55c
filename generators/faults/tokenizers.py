"""Faults in the vocabulary and the chat template."""

from dataclasses import replace

from gguf_conformance.architectures import keys
from gguf_conformance.architectures.keys.tokenizer_defaults import CONTROL, NORMAL
from gguf_conformance.container import Value, ValueType

from ..drafts import Draft, text, u32
from .fault import acceptable, refused, silent, valid

_TOKENS, _TYPES, _MERGES, _PRE = (key.name for key in (keys.TOKENS, keys.TOKEN_TYPES, keys.MERGES, keys.PRE_TOKENIZER))
_TEMPLATE = "tokenizer.chat_template"


def _id(draft: Draft, token: str) -> int:
    return int(draft.metadata[_TOKENS].data.index(token))


def _resized(draft: Draft, key: str, change: int) -> Draft:
    array = draft.metadata[key]
    return draft.keys({key: replace(array, data=(array.data * 2)[: len(array.data) + change])})


def _template(draft: Draft, before: str = "", after: str = "") -> Draft:
    return draft.keys({_TEMPLATE: text(before + draft.metadata[_TEMPLATE].data + after)})


def _ending_that_does_not_stop(draft: Draft) -> Draft:
    """The turn ends with a control token that is no stop token, by id or by spelling."""
    token_id, ending = _id(draft, "<|im_end|>"), "<|turn_over|>"
    renamed = draft.items(_TOKENS, {token_id: ending}).items(_TYPES, {token_id: CONTROL})
    template = draft.metadata[_TEMPLATE].data.replace("<|im_end|>", ending)
    return renamed.keys({_TEMPLATE: text(template), keys.SPECIAL_IDS["eos"].name: u32(0)})


def _adding_bos(draft: Draft, in_template: str) -> Draft:
    """With a BOS token that the template does not otherwise use."""
    changes = {keys.ADD_BOS.name: Value(ValueType.BOOL, True), keys.SPECIAL_IDS["bos"].name: u32(3)}
    return _template(draft.keys(changes), in_template)


FAULTS = (
    refused("unknown-pre-tokenizer", "tokenizer.pre-unknown", lambda d: d.keys({_PRE: text("acme-9")})),
    acceptable("no-pre-tokenizer", "tokenizer.pre-missing", lambda d: d.keys({_PRE: None})),
    refused("no-merges", "keys.missing", lambda d: d.keys({_MERGES: None})),
    silent("empty-merges", "tokenizer.merges-empty", lambda d: d.keys({_MERGES: Value.array(ValueType.STRING, [])})),
    refused("duplicate-token", "tokenizer.duplicate-token", lambda d: d.items(_TOKENS, {_id(d, "Ġthe"): "a"})),
    refused("too-few-token-types", "keys.array-length", lambda d: _resized(d, _TYPES, -1)),
    acceptable("too-many-token-types", "tokenizer.array-surplus", lambda d: _resized(d, _TYPES, 1)),
    acceptable(
        "special-id-out-of-range",
        "tokenizer.special-id-range",
        lambda d: d.keys({keys.SPECIAL_IDS["eos"].name: u32(1 << 20)}),
    ),
    acceptable("byte-missing-from-bpe", "tokenizer.byte-tokens", lambda d: d.items(_TOKENS, {_id(d, "~"): "~gone~"})),
    acceptable(
        "byte-token-missing",
        "tokenizer.byte-tokens",
        lambda d: d.items(_TOKENS, {_id(d, "<0xE2>"): "gone"}),
        base="llama/plain",
    ),
    refused("named-phi-3", "tokenizer.name-quirk", lambda d: d.keys({"general.name": text("Distilled from Phi-3")})),
    acceptable("template-syntax", "chat.syntax", lambda d: _template(d, after="{% if %}")),
    acceptable("template-memory", "chat.limits", lambda d: _template(d, "{{ messages[0].content * 10 ** 10 }}")),
    acceptable("normal-turn-marker", "chat.marker-type", lambda d: d.items(_TYPES, {_id(d, "<|im_start|>"): NORMAL})),
    acceptable("turn-does-not-stop", "chat.stop-token", _ending_that_does_not_stop),
    acceptable("bos-twice", "chat.double-bos", lambda d: _adding_bos(d, "{{ bos_token }}{{ bos_token }}")),
    acceptable("bos-after-a-space", "chat.double-bos", lambda d: _adding_bos(d, "{{ ' ' + bos_token }}")),
    valid("bos-in-template", lambda d: _adding_bos(d, "{{ bos_token }}"), "chat.bos-in-template"),
)
