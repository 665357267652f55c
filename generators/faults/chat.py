"""Faults in the chat template."""

from gguf_conformance.architectures import keys
from gguf_conformance.architectures.keys.tokenizer_defaults import CONTROL, NORMAL, UNUSED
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


def _replacing(draft: Draft, old: str, new: str) -> Draft:
    return draft.keys({_TEMPLATE: text(draft.metadata[_TEMPLATE].data.replace(old, new))})


def _saved_as_placeholder(draft: Draft) -> Draft:
    token_id = draft.token_id("<|im_start|>")
    return draft.items(_TOKENS, {token_id: f"[PAD{token_id}]"}).items(_TYPES, {token_id: UNUSED})


def _for_each_call(draft: Draft, body: str) -> Draft:
    loops = "{% for message in messages %}{% for call in message.tool_calls %}"
    return _template(draft, loops + body + "{% endfor %}{% endfor %}")


_ZEPHYR = (
    "{% for message in messages %}<|{{ message.role }}|>\n{{ message.content + eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)

FAULTS = (
    acceptable("template-syntax", "chat.syntax", lambda d: _template(d, after="{% if %}")),
    acceptable("template-memory", "chat.limits", lambda d: _template(d, "{{ messages[0].content * 10000000000 }}")),
    acceptable(
        "normal-turn-marker", "chat.marker-type", lambda d: d.items(_TYPES, {d.token_id("<|im_start|>"): NORMAL})
    ),
    acceptable("turn-does-not-stop", "chat.stop-token", _ending_that_does_not_stop),
    acceptable("bos-twice", "chat.double-bos", lambda d: _adding_bos(d, "{{ bos_token }}{{ bos_token }}")),
    acceptable("bos-after-a-space", "chat.double-bos", lambda d: _adding_bos(d, "{{ ' ' + bos_token }}")),
    valid("bos-in-template", lambda d: _adding_bos(d, "{{ bos_token }}"), "chat.bos-in-template"),
    valid("normal-stop-token", lambda d: d.items(_TYPES, {d.token_id("<|im_end|>"): NORMAL})),
    acceptable("marker-not-in-vocabulary", "chat.marker-missing", lambda d: _replacing(d, "im_end", "eot_id")),
    acceptable("marker-saved-as-placeholder", "chat.marker-missing", _saved_as_placeholder),
    valid("markers-in-plain-text", lambda d: d.keys({_TEMPLATE: text(_ZEPHYR)})),
    acceptable("prompt-ends-in-stop", "chat.prompt-ends-in-stop", lambda d: _template(d, after="{{ eos_token }}")),
    acceptable("template-name-only", "chat.not-a-template", lambda d: d.keys({_TEMPLATE: text("mistral-v7")})),
    acceptable(
        "instruct-without-template",
        "chat.template-missing",
        lambda d: d.keys({_TEMPLATE: None, "general.finetune": text("Instruct")}),
    ),
    acceptable("template-do-statement", "chat.engine-lacks", lambda d: _template(d, "{% do [].append(1) %}")),
    acceptable("template-filter-in-branch", "chat.engine-lacks", lambda d: _for_each_call(d, "{{ 2.5 | round }}")),
    acceptable("template-fails-on-tool-call", "chat.engine-fails", lambda d: _for_each_call(d, "{{ call.id | last }}")),
    valid("template-with-tool-calls", lambda d: _for_each_call(d, "{{ call.function | tojson }}")),
)
