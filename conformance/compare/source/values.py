"""Measure a stored tensor against the weights that it should hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...container import TensorInfo, TensorType
from ...reference.convert.weights import Weights
from ...reference.quantize.dequantize import dequantize
from ...reference.quantize.encode import ENCODERS

# Relative RMSE up to which a tensor counts as its source, quantized: about twice what each type does to real weights,
# which leaves room for heavy tails and importance matrices. Unrelated weights of the same size are at 1.4.
# F32 allows for exp() and pow() in another library; F16 and BF16 are their largest rounding errors.
_LIMITS = {
    "F64 F32": 1e-5,
    "F16": 2.0**-11,
    "BF16": 2.0**-8,
    "Q8_0 Q8_1 Q8_K": 0.02,
    "Q6_K F8_E4M3": 0.05,
    "Q5_0 Q5_1 Q5_K": 0.11,
    "Q4_0 Q4_1 Q4_K IQ4_NL IQ4_XS MXFP4 NVFP4": 0.22,
    "Q3_K IQ3_S IQ3_XXS": 0.4,
    "Q2_K IQ2_S IQ2_XS IQ2_XXS": 0.6,
}
LIMITS = {name: limit for names, limit in _LIMITS.items() for name in names.split()}
# One- and two-bit types. These keep little more than signs, or the largest weights.
_COARSEST = 0.95
_FLOATS = ("F32", "F16", "BF16")
# An expert this much weaker than the average is measured against that, since its scales may underflow.
_NEGLIGIBLE_ENERGY = 1e-2


@dataclass(frozen=True)
class Measure:
    name: str
    type_name: str
    # The source's values exactly, or for F16 and BF16 correctly rounded.
    is_identical: bool
    # Relative RMSE; in a stack of experts, that of the worst.
    error: float

    @property
    def limit(self) -> float:
        return LIMITS.get(self.type_name, _COARSEST)

    @property
    def is_different(self) -> bool:
        return not (self.is_identical or self.error <= self.limit)


def measure(stored: TensorInfo, stored_as: TensorType, expected: Weights) -> Measure:
    """The two must have one shape."""
    rows_per_matrix = expected.shape[-2] if len(expected.shape) > 2 else expected.height
    errors, energies = np.zeros((2, expected.height // rows_per_matrix))
    is_identical, start = True, 0
    for data in _whole_rows(stored, stored_as.byte_count((expected.width,))):
        actual = dequantize(data, stored_as.name).reshape(-1, expected.width)
        matrices = np.arange(start, start + len(actual)) // rows_per_matrix
        with np.errstate(all="ignore"):
            wanted = expected.rows(start, start + len(actual))
            start += len(actual)
            np.add.at(energies, matrices, np.einsum("ij,ij->i", wanted, wanted, dtype=np.float64))
            if np.array_equal(actual, wanted) or (
                stored_as.name in _FLOATS and ENCODERS[stored_as.name](wanted) == data
            ):
                continue
            is_identical, difference = False, actual - wanted
            np.add.at(errors, matrices, np.einsum("ij,ij->i", difference, difference, dtype=np.float64))
    with np.errstate(all="ignore"):
        worst = (errors / np.maximum(energies, _NEGLIGIBLE_ENERGY * energies.mean())).max()
    return Measure(stored.name, stored_as.name, is_identical, 0.0 if is_identical else math.sqrt(worst))


def _whole_rows(stored: TensorInfo, row_bytes: int) -> Iterator[bytes]:
    """In pieces small enough to decode."""
    step, pending = row_bytes * max(1, (1 << 20) // row_bytes), b""
    for chunk in stored.chunks():
        pending += chunk
        usable = len(pending) - len(pending) % row_bytes
        yield from (pending[start : min(start + step, usable)] for start in range(0, usable, step))
        pending = pending[usable:]
