"""Where a command does its work: here, in local processes or on a Dask cluster, all as one `Executor`."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar

from ..errors import ConformanceError
from ..reference.pool import ProcessPool

P = ParamSpec("P")
T = TypeVar("T")

_CONNECT_TIMEOUT = 10


class _Inline(Executor):
    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], **_: Any) -> Iterator[T]:
        """Lazily, so that progress shows."""
        return map(fn, *iterables)


def _keep_temporary_files_in(folder: str) -> None:
    """A process that is killed cannot remove its own."""
    tempfile.tempdir = folder


@contextmanager
def executor_for(processes: int, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is not None:
        with _cluster(scheduler) as executor:
            yield executor
    elif processes > 1:
        with (
            tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch,
            ProcessPool(processes, partial(_keep_temporary_files_in, scratch)) as pool,
        ):
            yield pool
    else:
        yield _Inline()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise ConformanceError("--scheduler needs Dask; run `pip install '.[dask]'` in the checkout") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ConformanceError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            raise ConformanceError(f"the Dask scheduler at {address} has no workers")
        # A file may have changed since the cluster last checked it, so results are not reused.
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
