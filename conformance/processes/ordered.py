"""A parallel map that keeps its order, and holds only so many items at once."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from .pools import Pool

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(
    function: Callable[[T], R],
    items: Iterable[T],
    pool: Pool,
    *,
    ahead: int,
    recover: Callable[[T, Exception], R] | None = None,
) -> Generator[R, None, None]:
    """Takes at most `ahead` items beyond the one whose result comes next. Close it to stop the pool.

    An item's exception, or the death of its process, ends the map unless `recover` gives a result in its place.
    """

    def finish(item: T, wait: Callable[[], R]) -> R:
        try:
            return wait()
        except Exception as error:
            if recover is None:
                raise
            return recover(item, error)

    with pool.running(function) as submit:
        pending: deque[tuple[T, Callable[[], R]]] = deque()
        for item in items:
            pending.append((item, submit(item)))
            if len(pending) > ahead:
                yield finish(*pending.popleft())
        while pending:
            yield finish(*pending.popleft())
