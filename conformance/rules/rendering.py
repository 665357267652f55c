"""Have a worker render a chat template, within a time limit."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from ..processes.worker import Died, TimedOut, Worker

RENDER_TIMEOUT = 10.0


@dataclass(frozen=True)
class Rendering:
    """What became of a template, given a question, an answer and a follow-up."""

    outcome: Literal["rendered", "syntax", "limits", "declined"]
    reason: str = ""
    # The whole conversation, ready for a second answer; and the conversation that ends with the first.
    continued: str = ""
    finished: str = ""
    # What llama.cpp's engine lacks, in any branch, with the first line of each; and whether it parses the template.
    lacks: Mapping[str, int] = field(default_factory=dict)
    loads: bool = True
    # What the engine fails at, by the name of the conversation.
    failures: Mapping[str, str] = field(default_factory=dict)


# Takes a template, and the text of the BOS and EOS tokens.
Renderer = Callable[[str, str, str], Rendering]


@lru_cache(maxsize=16)
def render_template(template: str, bos: str, eos: str) -> Rendering:
    """Each template gets a process of its own, so that one cannot affect the next."""
    variables = {"bos_token": bos, "eos_token": eos}
    with closing(Worker(f"{__package__}.sandbox:Sandbox")) as worker:
        # A process that cannot start is no fault of the template's.
        worker.start()
        try:
            rendering: Rendering = worker.call("render", template, variables, timeout=RENDER_TIMEOUT)
        except (Died, TimedOut) as error:
            return Rendering("limits", f"rendering the template was stopped: {error}")
    return rendering
