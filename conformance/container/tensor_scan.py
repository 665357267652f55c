"""What one pass learns of a tensor."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .floats import FLOAT_FIELDS, Numbers
from .layout import STRUCT_PREFIXES
from .reader import TensorInfo
from .runs import Runs, true_runs

# The outliers of real matrices stay below a few hundred.
LARGE_WEIGHT = 1 << 10

_MOST_DEAD_RUNS = 32
_MOST_MARGINS = 32
_WORD = 8


@dataclass
class TensorScan:
    """Places are offsets in the file. A tensor of integers has no rows, and none of what is said of numbers."""

    tensor: TensorInfo
    not_finite: int = 0
    # Rows whose weights are all zero. A row longer than a chunk counts once for each of its pieces.
    zero_rows: int = 0
    rows: int = 0
    # The longest runs of such rows, by their numbers.
    dead: Runs = field(default_factory=lambda: Runs(1, _MOST_DEAD_RUNS))
    # The largest weight, or the largest that a block's scale allows; and where it is, if it is a large one.
    peak: float = 0.0
    peak_at: int = 0
    # The least number of an F32 vector.
    lowest: float | None = None
    # The zero bytes with which the first few rows open, and close, where they fill a word but not the row.
    heads: list[range] = field(default_factory=list)
    tails: list[range] = field(default_factory=list)
    # The long runs of zero bytes, and of text, that reach into the tensor. Each is whole, wherever it ends.
    zeros: list[range] = field(default_factory=list)
    texts: list[range] = field(default_factory=list)
    # Equal for equal data. It is far cheaper than a hash, and no defence against a forger.
    checksum: int = 0
    sha256: str | None = None

    @cached_property
    def span(self) -> range:
        return range(self.tensor.start, self.tensor.start + (self.tensor.byte_count or 0))

    @cached_property
    def block_size(self) -> int:
        assert self.tensor.type is not None
        return self.tensor.type.block_size

    @cached_property
    def block_bytes(self) -> int:
        assert self.tensor.type is not None
        return self.tensor.type.block_bytes

    @cached_property
    def row_bytes(self) -> int:
        assert self.tensor.type is not None
        return max(self.tensor.type.byte_count(self.tensor.shape[:1]), self.block_bytes)

    def update(self, piece: memoryview, start: int) -> None:
        """With the next whole rows, or whole blocks of a row."""
        stored_as = self.tensor.type
        if stored_as is None or stored_as.name not in FLOAT_FIELDS:
            return
        rows = max(len(piece) // self.row_bytes, 1)
        numbers = Numbers(piece, stored_as, self.tensor.byte_order)
        self.not_finite += numbers.not_finite()
        if (peak := numbers.peak()) > self.peak:
            self.peak = peak
            if peak >= LARGE_WEIGHT:
                self.peak_at = start + numbers.peak_block() * self.block_bytes
        if stored_as.name == "F32" and self.row_bytes == len(self.span):
            least = float(np.frombuffer(piece, f"{STRUCT_PREFIXES[self.tensor.byte_order]}f4").min())
            self.lowest = least if self.lowest is None else min(least, self.lowest)
        if len(zero_rows := numbers.zero_rows(rows)):
            self.zero_rows += len(zero_rows)
            for first, stop in true_runs(np.bincount(zero_rows, minlength=rows) > 0, 2):
                self.dead.add(self.rows + first, self.rows + stop)
        self.rows += rows
        if len(piece) >= self.row_bytes > _WORD:
            self._note_margins(piece, start, rows)
        # The sum notices any one changed word, and the opening bytes notice rows in another order.
        total = np.frombuffer(piece, np.uint64, len(piece) // _WORD).sum()
        self.checksum = zlib.crc32(total.tobytes() + piece[:1024] + piece[-_WORD:], self.checksum)

    def _note_margins(self, piece: memoryview, start: int, rows: int) -> None:
        width = self.row_bytes
        for margins, offset in ((self.heads, 0), (self.tails, width - _WORD)):
            words = np.ndarray((rows,), np.uint64, piece, offset, (width,))
            if len(margins) == _MOST_MARGINS or words.all():
                continue
            by_row = np.frombuffer(piece, np.uint8).reshape(rows, width)
            candidates = np.flatnonzero(words == 0)
            for row in candidates[by_row[candidates].any(axis=1)][: _MOST_MARGINS - len(margins)].tolist():
                filled, at = np.flatnonzero(by_row[row]), start + row * width
                margins.append(
                    range(at + int(filled[-1]) + 1, at + width) if offset else range(at, at + int(filled[0]))
                )
