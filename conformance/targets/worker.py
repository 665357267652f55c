"""Call a driver in a child process, and turn its crashes and hangs into values."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Literal

from .logs import explain

_START_TIMEOUT = 120.0
_WATCH_SECONDS = 0.1


@dataclass(frozen=True)
class Failure:
    kind: Literal["refused", "crashed", "timeout", "unsupported"]
    message: str


class WorkerError(Exception):
    """Our own code failed in the worker, or the driver could not start."""


class _Watchdog:
    """Kills a process that is past its deadline. A timer for each call would cost more than most calls do."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.deadline = math.inf
        self.has_fired = False
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        while process.returncode is None:
            if time.monotonic() > self.deadline:
                self.has_fired = True
                _kill(process)
                return
            time.sleep(_WATCH_SECONDS)


class Worker:
    """The process starts on first use, and again after it dies."""

    def __init__(self, driver: str, arguments: tuple[Any, ...]) -> None:
        self._driver = (driver, arguments)
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None
        # What the last call printed.
        self.output = ""

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def call(self, method: str, *arguments: Any, timeout: float) -> Any:
        """The method's result, or a `Failure`."""
        return self.started()._exchange((method, arguments), timeout)

    def started(self) -> "Worker":
        if self._process is None:
            self._start()
        return self

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            _kill(process)
            process.wait()
            for stream in (process.stdin, process.stdout, self._log):
                with suppress(OSError):
                    assert stream is not None
                    stream.close()

    def _start(self) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            # -P keeps the working folder, which may hold anything, off the import path.
            [sys.executable, "-P", "-m", f"{__package__}.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Otherwise ggml starts gdb when it aborts.
            env={**os.environ, "GGML_NO_BACKTRACE": "1"},
            # So that the programs that it starts can be stopped with it.
            start_new_session=True,
        )
        try:
            self._watchdog = _Watchdog(self._process)
            if failure := self._exchange(self._driver, _START_TIMEOUT):
                raise WorkerError(failure.message)
        except BaseException:
            self.close()
            raise

    def _exchange(self, request: tuple[str, tuple[Any, ...]], timeout: float) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        watchdog = self._watchdog
        watchdog.deadline = time.monotonic() + timeout
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            outcome, value = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            process.wait()
            outcome, value = "crashed", None
        finally:
            watchdog.deadline = math.inf
        self.output = self._drain_log()
        if watchdog.has_fired:
            self.close()
            return Failure("timeout", f"no answer in {timeout:g} s")
        if outcome == "crashed":
            self.close()
            return _crash(process.returncode, explain(self.output))
        if outcome == "program crashed":
            return _crash(*value)
        if outcome == "bug":
            raise WorkerError(value)
        if outcome == "refused":
            return Failure("refused", explain(self.output) or value)
        return Failure("unsupported", value) if outcome == "unsupported" else value

    def _drain_log(self) -> str:
        """The child shares this file's position, and is idle or dead by now."""
        assert self._log is not None
        self._log.seek(0)
        data = self._log.read()
        if data:
            self._log.seek(0)
            self._log.truncate()
        return data.decode("utf-8", "replace")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _crash(code: int, said: str) -> Failure:
    try:
        ending = signal.Signals(-code).name
    except ValueError:
        ending = f"exit code {code}"
    return Failure("crashed", f"{ending}: {said}" if said else ending)
