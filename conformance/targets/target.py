"""An implementation under test, and a model loaded in it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from gguf_conformance.reports import TargetInfo

from ..container.remote import Location
from ..rules.rule import SPEC
from .converter import Converter
from .driver import LoadOptions
from .logs import logged_hparams
from .worker import CANNOT_SAVE, DriverWorker, Failure

UNKNOWN_TO_TARGET = "the target does not know the architecture"


class Capability(StrEnum):
    """What a suite may need of a target. An operation has the name of its command in a target file."""

    LOAD = auto()
    RESAVE = auto()
    QUANTIZE = auto()
    SPLIT = auto()
    MERGE = auto()
    CONVERT = auto()
    LOGITS = auto()
    # Loading a model from several files.
    SHARDS = auto()
    # Giving token ids and every kind of output, however a model is fed, which a command cannot.
    RUNTIME = auto()


Needs = Set[Capability]


@dataclass(frozen=True)
class Target:
    """Plain data, so that any process can start a worker for it."""

    info: TargetInfo
    # `module:function`, which makes a `Driver` from `arguments`.
    driver: str
    arguments: tuple[Any, ...] = ()
    # Whether each architecture that it knows can be saved; None if it does not say.
    architectures: Mapping[str, bool] | None = None
    has_runtime: bool = False
    has_logits_command: bool = False
    # The description of each ggml device that can take a model's blocks, and the one that does if not the CPU.
    devices: Mapping[str, str] = field(default_factory=dict)
    offloads_to: str | None = None
    # The NMSE that its own rounding may give an F32 model. 0 if it computes in F32 throughout.
    noise: float = 0.0
    # Whether it has a default mode that repacks weights.
    repacks: bool = False
    # Whether it is held to llama.cpp's loader rules, or to the format alone.
    profile: str = "llama.cpp"
    # The operations that it is known to lack, under the names of a target file's commands.
    lacks: frozenset[str] = frozenset()
    # Looked for only when a suite needs it.
    converter: Converter | None = None

    def lacking(self, needs: Needs, architecture: str | None = None) -> str | None:
        """Why the target cannot do all of this, or not for that architecture."""
        if Capability.CONVERT in needs:
            # What its loader knows says nothing of its converter.
            return None if self.converter else "the target has no converter"
        if Capability.SHARDS in needs and self.profile == SPEC:
            return "the specification says nothing of shards"
        if Capability.RUNTIME in needs and not self.has_runtime:
            return "the target gives no token ids or outputs"
        if Capability.LOGITS in needs and not (self.has_runtime or self.has_logits_command):
            return "the target gives no logits"
        if absent := self.lacks.intersection(needs):
            return f"the target has no {min(absent)} operation"
        if architecture is None or self.architectures is None:
            return None
        if architecture not in self.architectures:
            return UNKNOWN_TO_TARGET
        if Capability.RESAVE in needs and not self.architectures[architecture]:
            return CANNOT_SAVE
        return None

    def worker(self) -> DriverWorker:
        return DriverWorker(self.driver, self.arguments)


class Session:
    """A model in a worker. The first step loads it, and so does the next if one kills the worker."""

    def __init__(self, worker: DriverWorker, path: Location, options: LoadOptions, timeout: float) -> None:
        self._worker = worker
        self._request = (str(path), options)
        self._timeout = timeout
        self._is_loaded = False

    def load(self) -> dict[str, Any] | Failure:
        """The runtime's hparams: from its getters, and under `log: NAME` from its log."""
        getters = self._load()
        if isinstance(getters, Failure):
            return getters
        return {**getters, **{f"log: {name}": value for name, value in logged_hparams(self._worker.output).items()}}

    def _load(self) -> dict[str, Any] | Failure:
        getters: dict[str, Any] | Failure = self._worker.ask("load", *self._request, timeout=self._timeout)
        self._is_loaded = not isinstance(getters, Failure)
        return getters

    def call(self, method: str, *arguments: Any) -> Any:
        if not (self._is_loaded and self._worker.is_running) and isinstance(loaded := self._load(), Failure):
            return loaded
        return self._worker.ask(method, *arguments, timeout=self._timeout)

    def close(self) -> Failure | None:
        """A damaged heap often shows only now, when the model is freed."""
        return self._worker.ask("unload", timeout=self._timeout) if self._worker.is_running else None
