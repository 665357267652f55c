"""Rules for the chat template."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gguf_conformance.reports import Severity

from ..architectures import keys
from ..architectures.keys import tokenizer_defaults as defaults
from ..container import ValueType
from .rendering import ANSWER, FOLLOW_UP, Renderer, Rendering
from .rule import Blocked, Problem, rule
from .subject import Subject

TEMPLATE_KEY = "tokenizer.chat_template"

MAX_TEMPLATES = 16
MAX_TEMPLATE_LENGTH = 1 << 20

_MARKER = re.compile(r"<[^<>\s]{2,40}>|\[/?[A-Z][A-Z_]{2,30}\]")


@dataclass(frozen=True)
class Chat:
    subject: Subject
    render: Renderer | None

    def token(self, role: str) -> str:
        token_id = self.subject.needs(keys.SPECIAL_IDS[role])
        tokens: tuple[str, ...] = self.subject.needs(keys.TOKENS)
        return tokens[token_id] if 0 <= token_id < len(tokens) else ""

    @cached_property
    def renderings(self) -> dict[str, Rendering]:
        """By key: the default template and any named ones."""
        if self.render is None:
            raise Blocked("not rendered")
        found: dict[str, Rendering] = {}
        for name, value in self.subject.model.metadata.items():
            if name == TEMPLATE_KEY or name.startswith(f"{TEMPLATE_KEY}."):
                if value.type is not ValueType.STRING:
                    found[name] = Rendering("syntax", f"it is {value.type_label}, not a string")
                elif len(value.data) > MAX_TEMPLATE_LENGTH:
                    found[name] = Rendering("limits", f"the template has over {MAX_TEMPLATE_LENGTH:,} characters")
                elif len(found) >= MAX_TEMPLATES and name != TEMPLATE_KEY:
                    found[name] = Rendering("limits", f"not rendered: the model has over {MAX_TEMPLATES} templates")
                else:
                    found[name] = self.render(value.data, self.token("bos"), self.token("eos"))
        return found

    @property
    def rendered(self) -> Rendering:
        """The default template's output, which is empty if there is no template."""
        rendering = self.renderings.get(TEMPLATE_KEY, Rendering("rendered"))
        if rendering.outcome != "rendered":
            raise Blocked(f"the chat template did not render: {rendering.reason}")
        return rendering

    def markers(self, text: str) -> dict[str, int]:
        """The things in the text that look like special tokens and are in the vocabulary, with their ids."""
        self.subject.needs(keys.TOKENS)
        view = self.subject.view
        return {marker: view.token_ids[marker] for marker in _MARKER.findall(text) if marker in view.token_ids}


def _failed(chat: Chat, outcome: str) -> Iterator[Problem]:
    return (Problem(name, message=each.reason) for name, each in chat.renderings.items() if each.outcome == outcome)


@rule("chat.syntax", Severity.WARNING)
def templates_parse(chat: Chat) -> Iterator[Problem]:
    """Each chat template parses as Jinja.

    The model loads regardless, and chat then fails or falls back to another template.
    """
    return _failed(chat, "syntax")


@rule("chat.limits", Severity.WARNING)
def templates_are_modest(chat: Chat) -> Iterator[Problem]:
    """A chat template renders three short messages within the sandbox and its bounds on time and memory.

    One that does not is broken or hostile.
    """
    return _failed(chat, "limits")


@rule("chat.marker-type", Severity.WARNING)
def turn_markers_are_special_tokens(chat: Chat) -> Iterator[Problem]:
    """The template's turn markers are typed as control or user-defined tokens.

    A marker typed as a normal token is cut into pieces that the model never saw in that place.
    """
    for marker, token_id in chat.markers(chat.rendered.continued).items():
        # Some models are trained with their reasoning tags as ordinary text.
        if chat.subject.needs(keys.TOKEN_TYPES)[token_id] == defaults.NORMAL and "think" not in marker:
            yield Problem(
                marker, "control", "normal", f"turn markers typed as normal tokens in {keys.TOKEN_TYPES.name}"
            )


@rule("chat.stop-token", Severity.WARNING)
def turns_end_with_a_stop_token(chat: Chat) -> Iterator[Problem]:
    """What the template puts after an answer includes a token that ends generation.

    Otherwise the model runs on into the next turn.
    """
    after_answer = chat.rendered.continued.partition(ANSWER)[2].partition(FOLLOW_UP)[0]
    endings = chat.markers(after_answer + chat.rendered.finished.partition(ANSWER)[2])
    if endings:
        stops = {chat.token(role) for role in defaults.STOP_ROLES} - {""} | defaults.STOP_SPELLINGS
        if not any(stop in after_answer + chat.rendered.finished.partition(ANSWER)[2] for stop in stops):
            marker, token_id = next(iter(endings.items()))
            message = (
                f"an answer ends with this token, and generation does not stop there; make {token_id} the EOS or EOT id"
            )
            yield Problem(marker, "a stop token", f"token {token_id}", message)


def _leading_bos(chat: Chat) -> int:
    text, bos = chat.rendered.continued, chat.token("bos")
    leading = re.match(rf"(?:\s*{re.escape(bos)})*", text) if bos else None
    return leading[0].count(bos) if leading else 0


@rule("chat.double-bos", Severity.WARNING)
def bos_is_added_once(chat: Chat) -> Iterator[Problem]:
    """A prompt starts with at most one BOS token.

    When `add_bos_token` is set, llama.cpp removes one BOS from the very start of the template's output, and no other.
    """
    count = _leading_bos(chat)
    if count and chat.subject.needs(keys.ADD_BOS) and not chat.rendered.continued.startswith(chat.token("bos")):
        count += 1
    if count > 1:
        yield Problem(TEMPLATE_KEY, 1, count, "prompts start with more than one BOS token")


@rule("chat.bos-in-template", Severity.INFO)
def bos_from_two_sides_is_noted(chat: Chat) -> Iterator[Problem]:
    """Both the template and `add_bos_token` supply BOS.

    Many sound models are so. llama.cpp's chat removes one; a program that renders the template itself gets two.
    """
    if _leading_bos(chat) == 1 and chat.subject.needs(keys.ADD_BOS) and not bos_is_added_once(chat):
        message = "the template and add_bos_token both add BOS; llama.cpp's chat removes one, other programs may not"
        yield Problem(keys.ADD_BOS.name, message=message)
