"""An implementation under test, and a model loaded in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gguf_conformance.reports import TargetInfo

from ..container.remote import Location
from .driver import LoadOptions
from .logs import logged_hparams
from .worker import Failure, Worker


@dataclass(frozen=True)
class Target:
    """Plain data, so that any process can start a worker for it."""

    info: TargetInfo
    # `module:function`, which makes a `Driver` from `arguments`.
    driver: str
    arguments: tuple[Any, ...] = ()
    # Whether each architecture that it knows can be saved; None if it does not say.
    architectures: Mapping[str, bool] | None = None
    # Whether it has a default mode that repacks weights.
    repacks: bool = False
    # Whether it is held to llama.cpp's loader rules, or to the format alone.
    profile: str = "llama.cpp"
    # The operations that it is known to lack, under the names of a target file's commands.
    lacks: frozenset[str] = frozenset()

    def worker(self) -> Worker:
        return Worker(self.driver, self.arguments)


class Session:
    """A model in a worker. If one step kills the worker, the next loads the model again."""

    def __init__(self, worker: Worker, path: Location, options: LoadOptions, timeout: float) -> None:
        self._worker = worker
        self._request = (str(path), options)
        self._timeout = timeout

    def load(self) -> dict[str, Any] | Failure:
        """The runtime's hparams: from its getters, and under `log: NAME` from its log."""
        getters = self._worker.call("load", *self._request, timeout=self._timeout)
        if isinstance(getters, Failure):
            return getters
        return {**getters, **{f"log: {name}": value for name, value in logged_hparams(self._worker.output).items()}}

    def call(self, method: str, *arguments: Any) -> Any:
        if not self._worker.is_running and isinstance(loaded := self.load(), Failure):
            return loaded
        return self._worker.call(method, *arguments, timeout=self._timeout)

    def close(self) -> None:
        if self._worker.is_running:
            self._worker.call("unload", timeout=self._timeout)
