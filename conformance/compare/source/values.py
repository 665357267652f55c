"""Measure a stored tensor against the weights that it should hold, as a whole and row by row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...container import TENSOR_TYPES, TensorInfo, TensorType
from ...reference.convert.weights import Weights
from ...reference.floats import Floats
from ...reference.quantize.dequantize import dequantize
from ...reference.quantize.encode import ENCODERS
from .limits import Allowance, allowance

_FLOATS = ("F32", "F16", "BF16")
# An expert this much weaker than the average is measured against that, since its scales may underflow.
_NEGLIGIBLE_ENERGY = 1e-2
# An importance matrix can cost a Q4_K row with an outlier half its norm. Without the worst column in this many, no
# honest row was more than a third above its tensor, and no foreign row was below 0.82.
_ONE_SPARED_IN = 16
# Training moves every row a little. Damage leaves the typical row as it was, or makes it unrelated.
_MOVED_SHARE_OF_LIMIT = 0.8
_UNRELATED = 0.9
_PIECE_WEIGHTS = 1 << 18
_SAMPLED_ROWS = 8


@dataclass(frozen=True)
class Measure:
    name: str
    type_name: str
    # The source's values exactly, or for F16 and BF16 correctly rounded.
    is_identical: bool
    # Relative RMSE; in a stack of experts, that of the worst.
    error: float
    limit: float
    # Rows that are further from the source's than the type explains: how many, the first, and the worst error.
    wrong_rows: int = 0
    first_wrong_row: int = 0
    row_error: float = 0.0
    # It differs in the way that a fine-tune does.
    looks_retrained: bool = False
    # Where the two differ, it is the source that holds zeros or numbers that are not finite.
    blames_source: bool = False
    # A coarser type that the weights were in before they got this one, if it takes that to explain the error.
    earlier_type: str | None = None

    @property
    def is_over_limit(self) -> bool:
        return not self.error <= self.limit

    @property
    def is_different(self) -> bool:
        return self.is_over_limit or self.wrong_rows > 0


def measure(stored: TensorInfo, stored_as: TensorType, expected: Weights, allowed: Allowance) -> Measure:
    """The two must have one shape."""
    errors, energies = np.zeros((2, expected.height))
    is_wrong = np.zeros(expected.height, bool)
    is_identical, is_shifted, start = True, False, 0
    with np.errstate(all="ignore"):
        for data in _whole_rows(stored, stored_as.byte_count((expected.width,)), expected.width):
            actual = dequantize(data, stored_as.name).reshape(-1, expected.width)
            rows, start = slice(start, start + len(actual)), start + len(actual)
            wanted = expected.rows(rows.start, rows.stop)
            energies[rows] = _squares(wanted)
            if np.array_equal(actual, wanted) or (
                stored_as.name in _FLOATS and ENCODERS[stored_as.name](wanted) == data
            ):
                continue
            is_identical, difference = False, actual - wanted
            errors[rows] = _squares(difference)
            is_wrong[rows] = _wrong_rows(actual, difference, errors[rows], energies[rows], allowed)
            is_shifted = expected.height == 1 and difference.std() < 0.01 * abs(difference.mean())
        if is_identical:
            return Measure(stored.name, stored_as.name, True, 0.0, allowed.relative)
        by_row = np.sqrt(errors / energies)
        typical = np.median(np.nan_to_num(by_row))
        is_moved = _MOVED_SHARE_OF_LIMIT * allowed.relative < typical < _UNRELATED
        return Measure(
            stored.name,
            stored_as.name,
            False,
            _worst_matrix(errors, energies, expected),
            allowed.relative,
            wrong_rows=int(is_wrong.sum()),
            first_wrong_row=int(is_wrong.argmax()),
            row_error=float(by_row[is_wrong].max(initial=0.0)),
            looks_retrained=bool(is_moved and not is_shifted),
            blames_source=not np.isfinite(energies).all() or not energies[is_wrong].all(),
        )


def earlier_type(stored: TensorInfo, expected: Weights) -> str | None:
    """The coarser type from which a quantized tensor was made, if our encoder repeats that step on its first rows.

    The error alone would not tell it from a fine-tune. A step that used an importance matrix cannot be repeated.
    """
    own = allowance(stored.type_name).relative
    wanted = expected.rows(0, min(_SAMPLED_ROWS, expected.height))
    sample = replace(stored, shape=wanted.shape[::-1])
    actual = dequantize(b"".join(sample.chunks()), stored.type_name)
    with np.errstate(all="ignore"):
        most = min(own * np.linalg.norm(wanted), np.linalg.norm(actual - wanted.ravel()) / 2)
        for name, encode in ENCODERS.items():
            is_possible = allowance(name).relative > own and expected.width % TENSOR_TYPES[name].block_size == 0
            if is_possible and np.linalg.norm(actual - dequantize(encode(wanted), name)) < most:
                return name
    return None


def _squares(rows: Floats) -> NDArray[np.float64]:
    sums: NDArray[np.float64] = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    return sums


def _wrong_rows(
    actual: Floats, difference: Floats, errors: NDArray[np.float64], energies: NDArray[np.float64], allowed: Allowance
) -> NDArray[np.bool_]:
    width = actual.shape[1]
    noise = width * allowed.absolute**2
    most = allowed.relative**2 * energies + noise
    is_wrong: NDArray[np.bool_] = ~(errors <= most)
    if allowed.spares_columns and is_wrong.any():
        kept = np.sort(np.abs(difference[is_wrong]))[:, : width - width // _ONE_SPARED_IN]
        is_wrong[is_wrong] = ~(_squares(kept) <= most[is_wrong]) | ~np.isfinite(errors[is_wrong])
    is_wrong |= errors > allowed.ceiling**2 * energies + noise
    # Even the coarsest type keeps something of a row.
    is_wrong |= ~actual.any(axis=1) & (energies > noise)
    return is_wrong


def _worst_matrix(errors: NDArray[np.float64], energies: NDArray[np.float64], expected: Weights) -> float:
    height = expected.shape[-2] if len(expected.shape) > 2 else expected.height
    errors, energies = (each.reshape(-1, height).sum(axis=1) for each in (errors, energies))
    return math.sqrt((errors / np.maximum(energies, _NEGLIGIBLE_ENERGY * energies.mean())).max())


def _whole_rows(stored: TensorInfo, row_bytes: int, width: int) -> Iterator[bytes]:
    """In pieces small enough to stay in the cache once decoded."""
    step, pending = row_bytes * max(1, _PIECE_WEIGHTS // width), b""
    for chunk in stored.chunks():
        pending += chunk
        usable = len(pending) - len(pending) % row_bytes
        yield from (pending[start : min(start + step, usable)] for start in range(0, usable, step))
        pending = pending[usable:]
