"""Have a worker render a chat template, within a time limit."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache

from ..rules.chat import ANSWER, FOLLOW_UP, QUESTION, Rendering
from .worker import Failure, Worker

RENDER_TIMEOUT = 10.0

_DRIVER = f"{__package__}.templates:TemplateDriver"


class _Early(threading.local):
    worker: Future[Worker] | None = None


_early = _Early()


@contextmanager
def head_start() -> Iterator[None]:
    """Start the first template's process now, so that it is ready once a large header has been read."""
    if render_template.cache_info().currsize:
        yield
        return
    with closing(Worker(_DRIVER, ())) as worker, ThreadPoolExecutor(1) as starter:
        _early.worker = starter.submit(worker.started)
        try:
            yield
        finally:
            _early.worker = None


@lru_cache(maxsize=16)
def render_template(source: str, bos: str, eos: str) -> Rendering:
    """Each template gets a process of its own, so that one cannot affect the next."""
    variables, turns = {"bos_token": bos, "eos_token": eos}, [QUESTION, ANSWER, FOLLOW_UP]
    early, _early.worker = _early.worker, None
    with closing(early.result() if early else Worker(_DRIVER, ())) as worker:
        outcome = worker.call("render", source, variables, turns, timeout=RENDER_TIMEOUT)
    if isinstance(outcome, Failure):
        return Rendering("limits", f"rendering the template was stopped: {outcome.message}")
    return Rendering(*outcome)
