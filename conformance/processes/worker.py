"""Call an object's methods in a child process, which may crash or hang without taking this one along."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

_START_TIMEOUT = 120.0
_WATCH_SECONDS = 0.1
# How long an interrupted process has to clean up.
_GRACE_SECONDS = 5.0


class Died(Exception):
    """The process ended in the middle of a call. The message says how."""


class TimedOut(Exception):
    """The process was killed, since a call took too long."""


def ending(exit_code: int) -> str:
    try:
        return signal.Signals(-exit_code).name
    except ValueError:
        return f"exit code {exit_code}"


class _Watchdog:
    """Kills a process that is past its deadline. A timer for each call would cost more than most calls do."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.deadline = math.inf
        self.has_fired = False
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while self.process.returncode is None:
            if time.monotonic() > self.deadline:
                self.has_fired = True
                _kill(self.process)
                return
            time.sleep(_WATCH_SECONDS)


class Worker:
    """The process starts on first use, and again after it dies. It never outlives this one, nor do its children.

    `factory` is `module:name`, and makes the object from `arguments`.
    """

    def __init__(self, factory: str, arguments: tuple[Any, ...] = (), environment: Mapping[str, str] = {}) -> None:
        self._making = (factory, arguments)
        self._environment = environment
        self._watched: _Watchdog | None = None
        self._log: IO[bytes] | None = None
        self._is_interrupted = False
        # What the last call printed.
        self.output = ""

    @property
    def is_running(self) -> bool:
        return self._watched is not None

    def call(self, method: str, *arguments: Any, timeout: float = math.inf) -> Any:
        """Raises `Died`, `TimedOut`, or what the method raised."""
        self.start()
        return self._exchange((method, arguments), timeout)

    def start(self) -> None:
        if self.is_running:
            return
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as the process
        process = subprocess.Popen(
            # -P keeps the working folder, which may hold anything, off the import path.
            [sys.executable, "-P", "-m", f"{__package__}.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **self._environment},
            # So that the programs that it starts can be stopped with it.
            start_new_session=True,
        )
        self._watched = _Watchdog(process)
        try:
            self._exchange(self._making, _START_TIMEOUT)
        except BaseException:
            self.close()
            raise

    def interrupt(self) -> None:
        """From another thread: end the call in progress and all later ones. `close` must still follow."""
        self._is_interrupted = True
        if watched := self._watched:
            watched.deadline = time.monotonic() + _GRACE_SECONDS
            watched.process.terminate()

    def close(self) -> None:
        watched, self._watched = self._watched, None
        if watched is not None:
            _kill(watched.process)
            watched.process.wait()
            for stream in filter(None, (watched.process.stdin, watched.process.stdout, self._log)):
                with suppress(OSError):
                    stream.close()

    def _exchange(self, request: tuple[str, tuple[Any, ...]], timeout: float) -> Any:
        watched = self._watched
        assert watched and watched.process.stdin and watched.process.stdout
        watched.deadline = time.monotonic() + timeout
        if self._is_interrupted:
            raise Died("interrupted")
        try:
            pickle.dump(request, watched.process.stdin)
            watched.process.stdin.flush()
            value, error = pickle.load(watched.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            value, error = None, Died(ending(watched.process.wait()))
        finally:
            watched.deadline = math.inf
        self.output = self._drain_log()
        if watched.has_fired:
            error = TimedOut(f"no answer in {timeout:g} s")
        if isinstance(error, Died | TimedOut):
            self.close()
        if error is not None:
            raise error
        return value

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
