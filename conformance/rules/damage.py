"""Tell the runs of zeros and text that a bad download leaves from those that a model may have."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..container.remote import Location
from ..container.scan import TensorScan
from .weights import is_essential, is_matrix, is_norm, is_table

LEAST_HOLE = 64 << 10

_PAGE = 4096
_LEAST_CHANCE = 8
# The quantizers of such blocks clear only those that are exactly zero.
_SMALL_BLOCK = 32
# So many other rows with zeros at one end show that a tensor is sparse or has padded columns.
_HABIT = 4
# More short runs than this in one tensor are its pattern.
_MOST_SHORT_RUNS = 16


@dataclass(frozen=True)
class Damage:
    """Bytes of one file, and the tensors that they reach, in order."""

    span: range
    scans: Sequence[TensorScan]

    def __str__(self) -> str:
        return f"bytes {self.span.start} to {self.span.stop} of {self.scans[0].tensor.path.name}"

    def within(self, scan: TensorScan) -> range:
        return range(max(self.span.start, scan.span.start), min(self.span.stop, scan.span.stop))

    def rows(self, scan: TensorScan) -> str:
        own = self.within(scan)
        first, last = ((at - scan.span.start) // scan.row_bytes for at in (own[0], own[-1]))
        return "all of it" if own == scan.span else f"row {first}" if first == last else f"rows {first} to {last}"


def find_holes(scans: Iterable[TensorScan]) -> list[Damage]:
    long = (each for each in _gather(scans, lambda scan: scan.zeros) if len(each.span) >= LEAST_HOLE)
    return [each for each in long if any(_cut_rows(each)) or _crosses_weights(each)]


def find_short_holes(scans: Iterable[TensorScan]) -> list[Damage]:
    """These are less sure, so both ends must be inside a row."""
    few = (scan for scan in scans if is_matrix(scan.tensor) and len(scan.zeros) <= _MOST_SHORT_RUNS)
    short = (each for each in _gather(few, lambda scan: scan.zeros) if len(each.span) < LEAST_HOLE)
    return [each for each in short if all(_cut_rows(each))]


def find_texts(scans: Iterable[TensorScan]) -> list[Damage]:
    """A tensor of integers may be there to hold a file."""
    return _gather((scan for scan in scans if scan.rows), lambda scan: scan.texts)


def _gather(scans: Iterable[TensorScan], runs_of: Callable[[TensorScan], list[range]]) -> list[Damage]:
    reached: dict[tuple[Location, range], list[TensorScan]] = {}
    for scan in scans:
        for run in runs_of(scan):
            reached.setdefault((scan.tensor.path, run), []).append(scan)
    return [
        Damage(range(max(run.start, own[0].span.start), min(run.stop, own[-1].span.stop)), own)
        for (_, run), own in reached.items()
    ]


def _cut_rows(zeros: Damage) -> Iterator[bool]:
    """Whether the zeros begin inside a row, and whether they end inside one."""
    first, last, start, stop = zeros.scans[0], zeros.scans[-1], zeros.span.start, zeros.span.stop
    yield _is_cut(zeros, first, start, (first.span.start - start) % first.row_bytes, first.tails)
    yield _is_cut(zeros, last, stop, (stop - last.span.start) % last.row_bytes, last.heads)


def _is_cut(zeros: Damage, scan: TensorScan, edge: int, lost: int, margins: list[range]) -> bool:
    """Whether the `lost` zero bytes between `edge` and an end of its row are more than a sound row would have there."""
    # Any part of a bias or of a table of integers may be zeros.
    if not scan.rows or (scan.tensor.name.endswith(".bias") and len(zeros.within(scan)) < LEAST_HOLE):
        return False
    # Chance does not stop at the edge of a page, as a download does.
    chance = _LEAST_CHANCE if edge % _PAGE == 0 else _chance(scan)
    if lost <= chance:
        return False
    row = (edge - scan.span.start) // scan.row_bytes
    if scan.block_size != _SMALL_BLOCK and any(row in run for run in scan.dead.found()):
        # Of weights too small to be stored, some blocks are cleared, while others keep their codes or their sign.
        lost %= scan.block_bytes
    return lost > chance + _usual(scan, margins)


def _chance(scan: TensorScan) -> int:
    """A sound row may open or close with so many zero bytes: small codes, or a few weights that are zero."""
    most = max(7 * scan.block_bytes, 16) if scan.block_size == 1 else 16
    return max(min(scan.row_bytes // 4, most), _LEAST_CHANCE)


def _usual(scan: TensorScan, margins: list[range]) -> int:
    """How many zero bytes this tensor's other rows lead one to expect at that end."""
    is_patterned = len(scan.zeros) > _MOST_SHORT_RUNS
    lengths = []
    for margin in margins:
        run = scan.zeros[bisect_right(scan.zeros, margin.start, key=lambda run: run.start) - 1]
        if margin.start not in run or (is_patterned and len(run) < LEAST_HOLE):
            lengths.append(len(margin))
    # Padding is the same in every row. Where the lengths vary, one not yet seen may be longer.
    return 2 * max(lengths) - min(lengths) if len(lengths) >= _HABIT else 0


def _crosses_weights(zeros: Damage) -> bool:
    """Zeros that happen to begin and end between rows are still a hole if they take several weights with them."""
    count, has_essential = 0, False
    for scan in zeros.scans:
        tensor, own = scan.tensor, zeros.within(scan)
        if own == scan.span and is_essential(tensor):
            count, has_essential = count + 1, True
        elif len(own) >= scan.row_bytes and (is_norm(tensor) or is_matrix(tensor)) and not is_table(tensor):
            count += 1
    return count >= (2 if has_essential else 3)
