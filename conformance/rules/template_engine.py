"""Rules for what llama.cpp's template engine can run."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from .chat import TEMPLATE_KEY, TOOL_USE_KEY, Chat
from .conversations import BY_NAME
from .rule import Problem, rule

# llama.cpp runs no other named template as Jinja.
_RUN_BY_THE_ENGINE = (TEMPLATE_KEY, TOOL_USE_KEY, f"{TEMPLATE_KEY}.tts", f"{TEMPLATE_KEY}.systemone")


@rule("chat.engine-lacks", Severity.WARNING)
def templates_use_what_the_engine_has(chat: Chat) -> Iterator[Problem]:
    """No branch of a template uses a part of Jinja that llama.cpp's own engine lacks.

    The engine refuses a whole template for a statement such as `do`, `raw` or `with`. A filter, test, method or
    function that it lacks, such as `groupby`, `round` or `update`, breaks each chat that reaches it.
    """
    for name, rendering in chat.renderings.items():
        if name in _RUN_BY_THE_ENGINE:
            outcome = "each chat that reaches it goes wrong" if rendering.loads else "it refuses the template"
            for construct, line in rendering.lacks.items():
                message = f"llama.cpp's template engine lacks {construct}, and {outcome}; rewrite that part"
                yield Problem(name, message=message, detail=f"line {line}")


@rule("chat.engine-fails", Severity.WARNING)
def templates_render_in_the_engine(chat: Chat) -> Iterator[Problem]:
    """llama.cpp's engine can render a short chat, a system message and, if the template mentions tools, a tool call.

    It is stricter than Jinja about types: it cannot loop over none, or take the `first` of a string. A template that
    calls `raise_exception` is not at fault.
    """
    if not chat.converses:
        return
    with_tools = TOOL_USE_KEY if chat.source(TOOL_USE_KEY) else TEMPLATE_KEY
    for name, rendering in chat.renderings.items():
        failures = (
            (conversation, cause)
            for conversation, cause in rendering.failures.items()
            if name == (with_tools if BY_NAME[conversation].has_tools else chat.default_key)
        )
        # What the engine lacks is the likely cause, and has been named.
        if not rendering.lacks and (first := next(failures, None)):
            conversation, cause = first
            message = f"llama.cpp's template engine cannot render {conversation}: it fails at {cause}"
            yield Problem(name, message=f"{message}; rewrite that part")
