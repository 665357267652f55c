"""Render a chat template in Jinja's sandbox. This runs in a worker, since the template is untrusted code."""

import json
from contextlib import suppress
from typing import Any, NoReturn

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

_MOST_MEMORY = 512 << 20
_MOST_OUTPUT = 1 << 20


class _Generation(Extension):
    """The `{% generation %}` block that marks an answer for training. It renders as its body."""

    tags = {"generation"}  # noqa: RUF012 - Jinja's own declaration

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


class Sandbox:
    def __init__(self) -> None:
        with suppress(ImportError, ValueError, OSError):
            import resource

            resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
        extensions = ("jinja2.ext.loopcontrols", "jinja2.ext.do", _Generation)
        self.environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.environment.filters["tojson"] = lambda value, *_, **__: json.dumps(value, default=str)
        self.environment.globals |= {"raise_exception": _raise, "strftime_now": lambda _: "2000-01-01"}

    def render(self, text: str, variables: dict[str, Any], turns: list[str]) -> tuple[str, ...]:
        """The fields of a `Rendering`."""
        messages = [{"role": ("user", "assistant")[index % 2], "content": turn} for index, turn in enumerate(turns)]
        try:
            try:
                tree = self.environment.parse(text)
            except jinja2.TemplateSyntaxError as error:
                return "syntax", f"the template does not parse: line {error.lineno}: {error.message!s:.200}"
            template = self.environment.from_string(tree)
            continued = template.render(variables, messages=messages, add_generation_prompt=True)
            finished = template.render(variables, messages=messages[:-1], add_generation_prompt=False)
        except (MemoryError, RecursionError, OverflowError):
            return "limits", "the template needs more memory or depth than any real one"
        except SecurityError as error:
            return "limits", f"the template tries to leave the sandbox: {error!s:.200}"
        except Exception as error:
            # A template may insist on a system message, on tools or on a filter of its runtime's own.
            return "declined", f"{error!s:.200}"
        if len(continued) + len(finished) > _MOST_OUTPUT:
            return "limits", "the template makes over a megabyte of three short messages"
        return "rendered", "", continued, finished
