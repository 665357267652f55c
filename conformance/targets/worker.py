"""Call a driver in a worker, and turn its refusals, crashes and hangs into values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..processes.worker import Died, TimedOut, Worker, ending
from .backtrace import innermost_frames
from .driver import CannotDo, Crashed, Refused
from .logs import declines_to_save, explain

CANNOT_SAVE = "the target declares that it cannot save the architecture"


@dataclass(frozen=True)
class Failure:
    kind: Literal["refused", "crashed", "timeout", "unsupported"]
    message: str
    # For a crash: the signal or the exit code, and the innermost frames if they could be had.
    ending: str | None = None
    backtrace: tuple[str, ...] = ()

    @property
    def verb(self) -> str:
        """What a finding says that the target does."""
        return {"crashed": "crashes", "timeout": "hangs"}.get(self.kind, "fails")


class DriverError(Exception):
    """Our own code failed in the worker, or the driver could not start."""


class DriverWorker(Worker):
    keeps_stack = True

    def __init__(self, driver: str, arguments: tuple[Any, ...] = ()) -> None:
        # Otherwise ggml starts gdb when it aborts.
        super().__init__(driver, arguments, {"GGML_NO_BACKTRACE": "1"})

    def ask(self, method: str, *arguments: Any, timeout: float) -> Any:
        """The method's result, or a `Failure`."""
        if failure := self._attempt(self.start):
            raise DriverError(failure.message)
        return self._attempt(partial(self.call, method, *arguments, timeout=timeout))

    def _attempt(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except Refused as error:
            return Failure("refused", explain(self.output) or str(error))
        except CannotDo as error:
            return Failure("unsupported", str(error))
        except TimedOut as error:
            return Failure("timeout", str(error))
        except Died as error:
            if declines_to_save(self.output):
                return Failure("unsupported", CANNOT_SAVE)
            return _crash(str(error), explain(self.output), innermost_frames(error.stack))
        except Crashed as error:
            exit_code, said = error.args
            return _crash(ending(exit_code), said)
        except Exception as error:
            raise DriverError(f"{type(error).__name__}: {error}") from None


def _crash(how: str, said: str, backtrace: tuple[str, ...] = ()) -> Failure:
    return Failure("crashed", f"{how}: {said}" if said else how, how, backtrace)
