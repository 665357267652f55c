"""Where `ordered_map` does its work: on threads, in local processes or on a Dask cluster."""

import atexit
import gc
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from queue import LifoQueue
from typing import Any, Protocol, TypeVar

from ..errors import ConformanceError
from .worker import Died, TimedOut, Worker

T = TypeVar("T")
R = TypeVar("R")

# Starts the work on an item, and returns a function that waits for the result.
Submit = Callable[[T], Callable[[], R]]

_CONNECT_TIMEOUT = 10


class Pool(Protocol):
    def running(self, function: Callable[[T], R]) -> AbstractContextManager[Submit[T, R]]:
        """Leaving the context abandons unfinished work."""


def usable_cores() -> int:
    """In a container or under `taskset`, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Threads:
    """For work that releases the GIL. With a count of 1 or less, the caller's own thread does it."""

    count: int

    @contextmanager
    def running(self, function: Callable[[T], R]) -> Iterator[Submit[T, R]]:
        if self.count <= 1:
            yield lambda item: partial(function, item)
            return
        threads = ThreadPoolExecutor(self.count)
        try:
            yield lambda item: threads.submit(function, item).result
        finally:
            threads.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Processes:
    """Each process gets the function once, so it may keep state; if it is a context manager, each enters it.

    With a count of 1 or less, this process does the work.
    """

    count: int
    # Whether this process is one of them. Its share cannot be cut short, so this is for short, plain functions.
    joins_in: bool = False

    @contextmanager
    def running(self, function: Callable[[T], R]) -> Iterator[Submit[T, R]]:
        if self.count <= 1:
            with _context_of(function), Threads(1).running(function) as submit:
                yield submit
            return
        with ExitStack() as cleanup:
            # A process that is killed cannot remove its own temporary files.
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gguf-conformance-"))
            making = (f"{__name__}:Mapper", (function, gc.get_threshold()), {"TMPDIR": scratch})
            workers, idle = [Worker(*making) for _ in range(self.count - self.joins_in)], LifoQueue[Callable[[T], R]]()
            for worker in workers:
                idle.put(partial(worker.call, "function"))
                cleanup.callback(worker.close)
            if self.joins_in:
                idle.put(function)
            submit = cleanup.enter_context(Threads(self.count).running(partial(_call_one_of, idle)))
            # Cleanup goes in reverse: the threads can be joined only once their calls have been cut short.
            for worker in workers:
                cleanup.callback(worker.interrupt)
            yield submit


def _context_of(function: object) -> AbstractContextManager[object]:
    return function if isinstance(function, AbstractContextManager) else nullcontext()


def _call_one_of(idle: LifoQueue[Callable[[T], R]], item: T) -> R:
    call = idle.get()
    try:
        return call(item)
    except (Died, TimedOut) as error:
        raise ConformanceError(
            f"a worker process was killed, perhaps for memory, or could not start ({error}); try --jobs 1"
        ) from None
    finally:
        idle.put(call)


class Mapper:
    """What each of the `Processes` holds."""

    def __init__(self, function: Callable[[Any], Any], gc_thresholds: tuple[int, int, int]) -> None:
        self.function = function
        gc.set_threshold(*gc_thresholds)
        # An interrupt unwinds, so that the function's own workers are gone before their files are removed.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        context = ExitStack()
        context.enter_context(_context_of(function))
        atexit.register(context.close)


@dataclass(frozen=True)
class Cluster:
    """A Dask scheduler's workers."""

    address: str

    @contextmanager
    def running(self, function: Callable[[T], R]) -> Iterator[Submit[T, R]]:
        try:
            from distributed import Client
        except ImportError:
            raise ConformanceError("--scheduler needs Dask; run `pip install '.[dask]'` in the checkout") from None
        try:
            client: Any = Client(self.address, timeout=_CONNECT_TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise ConformanceError(f"cannot reach the Dask scheduler at {self.address}: {error}") from None
        with client:
            if not client.nthreads():
                raise ConformanceError(f"the Dask scheduler at {self.address} has no workers")
            # A file may have changed since the cluster last saw it, so results are not reused.
            yield lambda item: client.submit(function, item, pure=False).result
