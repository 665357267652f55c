"""Faults in the chat template."""

from gguf_conformance.architectures import keys
from gguf_conformance.architectures.keys.tokenizer_defaults import CONTROL, NORMAL
from gguf_conformance.container import Value, ValueType

from ..drafts import Draft, text, u32
from .fault import acceptable, valid

_TOKENS, _TYPES = keys.TOKENS.name, keys.TOKEN_TYPES.name
_TEMPLATE = "tokenizer.chat_template"


def _template(draft: Draft, before: str = "", after: str = "") -> Draft:
    return draft.keys({_TEMPLATE: text(before + draft.metadata[_TEMPLATE].data + after)})


def _ending_that_does_not_stop(draft: Draft) -> Draft:
    """The turn ends with a control token that is no stop token, by id or by spelling."""
    token_id, ending = draft.token_id("<|im_end|>"), "<|turn_over|>"
    renamed = draft.items(_TOKENS, {token_id: ending}).items(_TYPES, {token_id: CONTROL})
    template = draft.metadata[_TEMPLATE].data.replace("<|im_end|>", ending)
    return renamed.keys({_TEMPLATE: text(template), keys.SPECIAL_IDS["eos"].name: u32(0)})


def _adding_bos(draft: Draft, in_template: str) -> Draft:
    """With a BOS token that the template does not otherwise use."""
    changes = {keys.ADD_BOS.name: Value(ValueType.BOOL, True), keys.SPECIAL_IDS["bos"].name: u32(3)}
    return _template(draft.keys(changes), in_template)


FAULTS = (
    acceptable("template-syntax", "chat.syntax", lambda d: _template(d, after="{% if %}")),
    acceptable("template-memory", "chat.limits", lambda d: _template(d, "{{ messages[0].content * 10 ** 10 }}")),
    acceptable(
        "normal-turn-marker", "chat.marker-type", lambda d: d.items(_TYPES, {d.token_id("<|im_start|>"): NORMAL})
    ),
    acceptable("turn-does-not-stop", "chat.stop-token", _ending_that_does_not_stop),
    acceptable("bos-twice", "chat.double-bos", lambda d: _adding_bos(d, "{{ bos_token }}{{ bos_token }}")),
    acceptable("bos-after-a-space", "chat.double-bos", lambda d: _adding_bos(d, "{{ ' ' + bos_token }}")),
    valid("bos-in-template", lambda d: _adding_bos(d, "{{ bos_token }}"), "chat.bos-in-template"),
)
