"""Run functions in other processes, which stop when their owner stops.

`ProcessPoolExecutor` cannot interrupt a call, outlives a parent that is killed, and waits for ever on a process that
dies while it replies. Here each process has a pipe of its own, and a thread that waits on it.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, ParamSpec, TypeVar

from ..errors import ConformanceError

P = ParamSpec("P")
T = TypeVar("T")

# How long a process has to clean up, once it is told to stop.
_GRACE_SECONDS = 5.0
_HAS_MASKS = hasattr(signal, "pthread_sigmask")


def usable_cores() -> int:
    """In a container or under `taskset`, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ProcessPool(Executor):
    """Each process starts when it is first needed, and calls `prepare`. Shutting down abandons unfinished calls."""

    def __init__(self, count: int, prepare: Callable[[], object] | None = None) -> None:
        self._threads = ThreadPoolExecutor(count)
        self._prepare = prepare
        self._own = threading.local()
        self._lock = threading.Lock()
        self._started: list[tuple[BaseProcess, Connection]] = []
        self._is_shut = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._threads.submit(self._call, (fn, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._lock:
            self._is_shut = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process, _ in self._started:
            process.terminate()
        for process, _ in self._started:
            process.join(_GRACE_SECONDS)
            process.kill()
            process.join()
        self._threads.shutdown()
        for _, pipe in self._started:
            pipe.close()

    def _call(self, request: object) -> Any:
        pipe = self._own.pipe = getattr(self._own, "pipe", None) or self._start()
        try:
            pipe.send(request)
            value, error = pipe.recv()
        except (EOFError, OSError):
            self._own.pipe = None
            raise ConformanceError(
                "a worker process was killed, perhaps for memory, or could not start; try --jobs 1"
            ) from None
        if error:
            raise error
        return value

    def _start(self) -> Connection:
        with self._lock:
            if self._is_shut:
                raise ConformanceError("the work was stopped")
            if _HAS_MASKS:
                # The process inherits this thread's mask, so Ctrl-C cannot reach it while it is still importing.
                # The tracker comes first, because starting it clears the mask.
                resource_tracker.ensure_running()
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=_serve, args=(theirs, self._prepare, gc.get_threshold()))
                process.start()
            self._started.append((process, ours))
        return ours


def _serve(pipe: Connection, prepare: Callable[[], object] | None, gc_thresholds: tuple[int, int, int]) -> None:
    gc.set_threshold(*gc_thresholds)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if _HAS_MASKS:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.signal(signal.SIGTERM, _unwind)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        if prepare:
            prepare()
        with suppress(EOFError, OSError):
            while True:
                function, args, kwargs = pipe.recv()
                reply: tuple[object, Exception | None]
                try:
                    reply = function(*args, **kwargs), None
                except Exception as error:
                    reply = None, error
                pipe.send(reply)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _unwind(*_: object) -> None:
    """Exit through every `finally`, which a second signal must not cut short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.exit(1)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
