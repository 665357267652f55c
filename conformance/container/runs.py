"""Find long runs of zeros and of text in bytes that come a chunk at a time."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_IS_TEXT = np.isin(np.arange(256), [*b"\t\n\r", *range(0x20, 0x7F)])
_LOWER_CASE = bytes(range(ord("a"), ord("z") + 1))
_SEPARATORS = b' \n<>"'
_EACH_BYTE = 0x0101010101010101

_MOST_BYTE_RUNS = 1 << 14


class Runs:
    """Ranges that are added in order. Those that overlap or touch are joined. Past `most`, the shortest may be lost."""

    def __init__(self, least: int, most: int) -> None:
        self._least, self._most = least, most
        self._closed: list[range] = []
        self._open = range(0)

    def add(self, start: int, stop: int) -> None:
        if start <= self._open.stop:
            self._open = range(min(start, self._open.start), max(stop, self._open.stop))
            return
        if len(self._open) >= self._least:
            self._closed.append(self._open)
            if len(self._closed) >= 2 * self._most:
                self._closed = heapq.nlargest(self._most, self._closed, key=len)
        self._open = range(start, stop)

    def found(self) -> list[range]:
        last = [self._open] if len(self._open) >= self._least else []
        return sorted(self._closed + last, key=lambda run: run.start)


def true_runs(mask: NDArray[np.bool_], least: int) -> list[list[int]]:
    """The start and stop of each run of True that is long enough, or that may go on past an end of the mask."""
    bounds = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    starts, stops = bounds.T
    wanted: list[list[int]] = bounds[(stops - starts >= least) | (starts == 0) | (stops == len(mask))].tolist()
    return wanted


@dataclass(frozen=True)
class Filling:
    """What a run is made of."""

    # In bytes. A multiple of 16.
    least: int
    # Which bytes belong to such a run; and, more cheaply, which 8-byte words may.
    has_bytes: Callable[[NDArray[np.uint8]], NDArray[np.bool_]]
    may_have_words: Callable[[NDArray[np.uint64]], NDArray[np.bool_]]
    accepts: Callable[[bytes], bool] = lambda _: True

    def runs_in(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Every such run covers a whole line of half its least length, so one word of each line is looked at first."""
        line = self.least // 2
        stored = np.frombuffer(data, np.uint8)
        lines: NDArray[Any] = stored[: len(data) - len(data) % line].reshape(-1, line)
        suspects = np.flatnonzero(self.may_have_words(lines.view(np.uint64)[:, 0]))
        filled = suspects[self.has_bytes(lines[suspects]).all(axis=1)]
        if not len(filled):
            return
        first = max(int(filled[0]) - 1, 0) * line
        for start, stop in true_runs(self.has_bytes(stored[first : (int(filled[-1]) + 2) * line]), self.least):
            if stop - start >= self.least and self.accepts(data[first + start : first + stop]):
                yield first + start, first + stop


def _may_be_text(words: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """No byte is above 127, or below 8, where the subtraction sets its top bit."""
    marked = words - np.uint64(8 * _EACH_BYTE)
    marked |= words
    marked &= np.uint64(0x80 * _EACH_BYTE)
    return np.asarray(marked == 0)


def _reads_as_text(run: bytes) -> bool:
    """Codes can all be printable, where weights are of one sign or all alike. They do not make words."""
    letters, separators = (len(run) - len(run.translate(None, each)) for each in (_LOWER_CASE, _SEPARATORS))
    return separators >= len(run) * 0.04 and letters >= len(run) * 0.3 and letters + separators >= len(run) * 0.5


ZEROS = Filling(4096, lambda data: data == 0, lambda words: words == 0)
TEXT = Filling(128, _IS_TEXT.take, _may_be_text, _reads_as_text)


class RunFinder:
    """Takes consecutive chunks, the first of which is at `start`."""

    def __init__(self, filling: Filling, start: int) -> None:
        self._filling = filling
        self._position = start
        self._tail = b""
        self.runs = Runs(filling.least, _MOST_BYTE_RUNS)

    def update(self, chunk: bytes) -> None:
        least = self._filling.least
        if self._tail and self._filling.has_bytes(np.frombuffer(self._tail[-1:] + chunk[:1], np.uint8)).all():
            self._search(self._tail + chunk[:least], self._position - len(self._tail))
        self._search(chunk, self._position)
        self._tail = (self._tail + chunk[-least:])[-least:]
        self._position += len(chunk)

    def _search(self, data: bytes, offset: int) -> None:
        for start, stop in self._filling.runs_in(data):
            self.runs.add(offset + start, offset + stop)
