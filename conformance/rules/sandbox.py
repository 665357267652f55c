"""Render a chat template as llama.cpp would. This runs in a worker, since the template is untrusted code."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError

from . import conversations
from .conversations import ARGUMENT, BY_NAME, FOLLOW_UP, QUESTION, Conversation
from .dialect.constructs import Constructs
from .dialect.environment import Engine
from .dialect.grammar import Grammar, Lack
from .dialect.values import Unsupported
from .rendering import Rendering

_MOST_MEMORY = 512 << 20
_MOST_OUTPUT = 1 << 20
_MOST_LACKS = 20
_PAST_LIMITS = (MemoryError, RecursionError, OverflowError)


class _TooLong(Exception):
    pass


class _Trials:
    """One template, tried on conversations."""

    def __init__(self, engine: Engine, template: jinja2.Template, variables: dict[str, Any]) -> None:
        self.engine, self.template, self.variables = engine, template, variables

    def outcome(self, conversation: Conversation, *, prompting: bool = True) -> str | Exception:
        try:
            text = self.template.render(self.variables | conversation.variables(prompting))
        except (*_PAST_LIMITS, SecurityError):
            raise
        except Exception as error:
            return error
        if len(text) > _MOST_OUTPUT:
            raise _TooLong
        return text

    @cached_property
    def wants_parts(self) -> bool:
        """Whether llama.cpp gives it each message's content as a list. It finds out by such a trial."""
        outcome = self.outcome(conversations.FIRST_QUESTION)
        return QUESTION in self.engine.taken_for_lists and not (isinstance(outcome, str) and QUESTION in outcome)

    @cached_property
    def wants_mappings(self) -> bool:
        """Whether llama.cpp gives it a tool call's arguments parsed."""
        _, outcome = self._first_to_render(conversations.TOOL_CALL)
        return isinstance(outcome, str) and ARGUMENT in outcome

    def _first_to_render(self, conversation: Conversation) -> tuple[Conversation, str | Exception]:
        """Or else the first form, with its error."""
        forms = replace(conversation, in_parts=self.wants_parts).forms()
        for form in forms:
            if isinstance(outcome := self.outcome(form), str):
                return form, outcome
        return forms[0], self.outcome(forms[0])

    def _tried(self, conversation: Conversation) -> tuple[Conversation, str | Exception]:
        parsed = self._first_to_render(conversation)
        if not conversation.has_tools or self.wants_mappings:
            return parsed
        as_text = self._first_to_render(replace(conversation, arguments_as_text=True))
        # Where both fail, the cause is what went wrong with the usual form.
        return parsed if isinstance(parsed[1], Exception) and isinstance(as_text[1], Exception) else as_text

    def rendering(self, knows_tools: bool) -> Rendering:
        tried = {name: self._tried(each) for name, each in BY_NAME.items() if knows_tools or not each.has_tools}
        failures = {name: f"{each!s:.200}" for name, (_, each) in tried.items() if isinstance(each, Unsupported)}
        form, continued = tried[conversations.CHAT]
        if not isinstance(continued, str):
            return Rendering("declined", f"{continued!s:.200}", failures=failures)
        finished = self.outcome(form.before(FOLLOW_UP), prompting=False)
        return Rendering("rendered", "", continued, finished if isinstance(finished, str) else "", failures=failures)


def _first_lines(lacks: list[Lack]) -> dict[str, int]:
    found: dict[str, int] = {}
    for construct, line in sorted(lacks, key=lambda lack: lack.line):
        found.setdefault(construct[:200], line)
    return dict(islice(found.items(), _MOST_LACKS))


def try_template(text: str, variables: dict[str, Any]) -> Rendering:
    engine, knows_tools = Engine(), "tool" in text
    try:
        grammar = Grammar(engine, text)
        tree = grammar.parse()
    except jinja2.TemplateSyntaxError as error:
        return Rendering("syntax", f"the template does not parse: line {error.lineno}: {error.message!s:.200}")
    constructs = Constructs(tree)
    lacks, with_mappings = constructs.lacks(given_mappings=False), constructs.lacks(given_mappings=True)
    try:
        trials = _Trials(engine, engine.template_of(tree), variables)
    except (jinja2.TemplateError, SyntaxError) as error:
        rendering = Rendering("declined", f"{error!s:.200}")
    else:
        rendering = trials.rendering(knows_tools)
        if knows_tools and trials.wants_mappings:
            lacks = with_mappings
    return replace(rendering, lacks=_first_lines([*grammar.lacks, *lacks]), loads=not grammar.lacks)


class Sandbox:
    def __init__(self) -> None:
        with suppress(ImportError, ValueError, OSError):
            import resource

            resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))

    def render(self, text: str, variables: dict[str, Any]) -> Rendering:
        try:
            return try_template(text, variables)
        except _PAST_LIMITS:
            return Rendering("limits", "the template needs more memory or depth than any real one")
        except SecurityError as error:
            return Rendering("limits", f"the template tries to leave the sandbox: {error!s:.200}")
        except _TooLong:
            return Rendering("limits", "the template makes over a megabyte of a few short messages")
