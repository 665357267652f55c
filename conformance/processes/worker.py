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
from contextlib import ExitStack, closing, suppress
from typing import IO, Any

from .crash_record import CrashRecord

_START_TIMEOUT = 120.0
_WATCH_SECONDS = 0.1
# How long an interrupted process has to clean up, and a crashed one to write down its stack.
_GRACE_SECONDS = 5.0


class Died(Exception):
    """The process ended in the middle of a call. The message says how."""

    # The native stack of the thread that crashed, if the worker was to keep one and could.
    stack = ""


class TimedOut(Exception):
    """The process was killed, since a call took too long."""


def ending(exit_code: int) -> str:
    try:
        return signal.Signals(-exit_code).name
    except ValueError:
        return f"exit code {exit_code}"


class _Watchdog:
    """Kills a process that is past its deadline. A timer for each call would cost more than most calls do."""

    def __init__(self, process: subprocess.Popen[bytes], crash: CrashRecord | None) -> None:
        self.process = process
        self.crash = crash
        self.deadline = math.inf
        self.has_fired = False
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while self.process.returncode is None:
            if time.monotonic() > self.deadline:
                self.has_fired = True
                _kill(self.process)
                return
            # The worker may close the record at any time.
            with suppress(OSError):
                if self.crash and self.crash.signal_name():
                    self.deadline = min(self.deadline, time.monotonic() + _GRACE_SECONDS)
            time.sleep(_WATCH_SECONDS)

    def death(self) -> Died | None:
        """The crash on record, which stands even if the process then died in another way, or had to be killed."""
        if not (self.crash and (name := self.crash.signal_name())):
            return None
        died = Died(name)
        died.stack = self.crash.stack()
        return died


class Worker:
    """The process starts on first use, and again after it dies. It never outlives this one, nor do its children.

    `factory` is `module:name`, and makes the object from `arguments`.
    """

    # Whether `Died` is to have a stack. Only Linux gives one.
    keeps_stack = False

    def __init__(self, factory: str, arguments: tuple[Any, ...] = (), environment: Mapping[str, str] = {}) -> None:
        self._making = (factory, arguments)
        self._environment = environment
        self._watched: _Watchdog | None = None
        self._log: IO[bytes] | None = None
        self._files = ExitStack()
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
        keep = self._files.enter_context
        # If our standard streams are closed, no file below may get the number of one: the child's own would replace it.
        while keep(open(os.devnull, "rb")).fileno() < 2:  # noqa: SIM115
            pass
        self._log = keep(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115 - lives as long as the process
        crash = keep(closing(CrashRecord())) if self.keeps_stack and sys.platform == "linux" else None
        passed = [*self._lifeline(), *(crash.descriptors if crash else ())]
        process = subprocess.Popen(
            # -P keeps the working folder, which may hold anything, off the import path.
            [sys.executable, "-P", "-m", f"{__package__}.serve", *map(str, passed)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            pass_fds=passed,
            env={**os.environ, **self._environment},
            # So that the programs that it starts can be stopped with it.
            start_new_session=True,
        )
        self._watched = _Watchdog(process, crash)
        try:
            self._exchange(self._making, _START_TIMEOUT)
        except BaseException:
            self.close()
            raise

    def _lifeline(self) -> tuple[int, ...]:
        """The reading end of a pipe whose other end closes when this process ends, however it does."""
        if os.name != "posix":
            return ()
        ends = os.pipe()
        for end in ends:
            self._files.callback(os.close, end)
        return ends[:1]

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
            for stream in filter(None, (watched.process.stdin, watched.process.stdout)):
                with suppress(OSError):
                    stream.close()
        self._files.close()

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
            error = watched.death() or error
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
