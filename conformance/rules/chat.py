"""Rules for the chat template."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gguf_conformance.reports import Severity

from ..architectures import keys
from ..container import ValueType
from .dialect import builtins
from .rendering import Renderer, Rendering
from .rule import Blocked, Problem, rule
from .subject import Subject

TEMPLATE_KEY = "tokenizer.chat_template"
TOOL_USE_KEY = f"{TEMPLATE_KEY}.tool_use"

MAX_TEMPLATES = 16
MAX_TEMPLATE_LENGTH = 1 << 20

# "it" counts alone or after a size, as in Gemma's names. Elsewhere it is Italian.
_TUNED_FOR_CHAT = re.compile(r"(?<![a-z])(instruct|chat)(?![a-z])|(^|\d[bm][-_ ])it(?![a-z])", re.IGNORECASE)
_NOT_FOR_CHAT = re.compile(r"embed|rerank|(?<![a-z])(base|e5|gte|tts)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Chat:
    subject: Subject
    render: Renderer | None

    def token(self, role: str) -> str:
        token_id = self.subject.needs(keys.SPECIAL_IDS[role])
        tokens: tuple[str, ...] = self.subject.needs(keys.TOKENS)
        return tokens[token_id] if 0 <= token_id < len(tokens) else ""

    def source(self, name: str) -> str:
        """The text under a key, which is empty if there is none."""
        value = self.subject.model.metadata.get(name)
        return value.data if value and value.type is ValueType.STRING else ""

    @property
    def default_key(self) -> str:
        """Of the template that llama.cpp uses for a chat without tools."""
        return TOOL_USE_KEY if self.source(TOOL_USE_KEY) and not self.source(TEMPLATE_KEY) else TEMPLATE_KEY

    @property
    def converses(self) -> bool:
        """Whether it is the kind of model that is given a chat: not one that embeds, ranks or drafts."""
        architecture = self.subject.view.architecture
        if architecture.drafts_for or (architecture.run.process, architecture.run.gives) != ("decode", "logits"):
            return False
        pooling = self.subject.model.metadata.get(f"{architecture.name}.pooling_type")
        return not (pooling and pooling.data)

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
        rendering = self.renderings.get(self.default_key, Rendering("rendered"))
        if rendering.outcome != "rendered":
            raise Blocked(f"the chat template did not render: {rendering.reason}")
        return rendering


def _failed(chat: Chat, outcome: str) -> Iterator[Problem]:
    return (Problem(name, message=each.reason) for name, each in chat.renderings.items() if each.outcome == outcome)


@rule("chat.syntax", Severity.WARNING)
def templates_parse(chat: Chat) -> Iterator[Problem]:
    """Each chat template parses, as Jinja or in llama.cpp's laxer dialect of it.

    The model loads regardless, and chat then fails or falls back to another template.
    """
    return _failed(chat, "syntax")


@rule("chat.limits", Severity.WARNING)
def templates_are_modest(chat: Chat) -> Iterator[Problem]:
    """A chat template renders a few short messages within the sandbox and its bounds on time and memory.

    One that does not is broken or hostile.
    """
    return _failed(chat, "limits")


@rule("chat.not-a-template", Severity.WARNING)
def the_template_is_a_template(chat: Chat) -> Iterator[Problem]:
    """The chat template is Jinja, and not fixed text such as the name of one of llama.cpp's built-in templates.

    llama.cpp looks such a name up only under `--no-jinja`. Otherwise the name itself is the whole prompt, whatever the
    messages. Its own programs make an exception for `chatml`, and llama-cpp-python does not.
    """
    source = chat.source(TEMPLATE_KEY)
    if not source or len(source) > MAX_TEMPLATE_LENGTH or "{{" in source or "{%" in source:
        return
    if source.strip() not in builtins.TEMPLATES:
        cause = "the template is fixed text, so every prompt is that text"
    elif source == "chatml":
        cause = "the template is only a built-in one's name, which llama-cpp-python and others take for the prompt"
    else:
        cause = "the template is only a built-in one's name, which llama.cpp takes for the prompt without --no-jinja"
    yield Problem(TEMPLATE_KEY, "Jinja", source, f"{cause}; store the model's Jinja template")


@rule("chat.template-missing", Severity.WARNING)
def a_chat_model_has_a_template(chat: Chat) -> Iterator[Problem]:
    """A model whose `general.finetune` or `general.name` says that it is tuned for chat has a template.

    Without one, llama.cpp falls back to ChatML. Base, embedding, ranking and draft models need none.
    """
    metadata = chat.subject.model.metadata
    # A model with only a named template is for that task. One that is no string is another rule's.
    if any(name.startswith(TEMPLATE_KEY) and value.data != "" for name, value in metadata.items()):
        return
    labels = {name: chat.source(name) for name in ("general.finetune", "general.name")}
    if not chat.converses or any(map(_NOT_FOR_CHAT.search, labels.values())):
        return
    if name := next((name for name, label in labels.items() if _TUNED_FOR_CHAT.search(label)), None):
        message = "a model that is tuned for chat has no template, so llama.cpp falls back to ChatML; add its own"
        yield Problem(TEMPLATE_KEY, "a template", None, message, f"{name} is {labels[name]!r:.200}")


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
