"""Have a worker render a chat template, within a time limit."""

from contextlib import closing
from functools import lru_cache

from ..rules.chat import ANSWER, FOLLOW_UP, QUESTION, Rendering
from .worker import Failure, Worker

RENDER_TIMEOUT = 10.0


@lru_cache(maxsize=16)
def render_template(source: str, bos: str, eos: str) -> Rendering:
    """Each template gets a process of its own, so that one cannot affect the next."""
    variables, turns = {"bos_token": bos, "eos_token": eos}, [QUESTION, ANSWER, FOLLOW_UP]
    with closing(Worker(f"{__package__}.templates:TemplateDriver", ())) as worker:
        outcome = worker.call("render", source, variables, turns, timeout=RENDER_TIMEOUT)
    if isinstance(outcome, Failure):
        return Rendering("limits", f"rendering the template was stopped: {outcome.message}")
    return Rendering(*outcome)
