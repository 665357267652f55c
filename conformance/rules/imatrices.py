"""Rules for an importance matrix."""

import math
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..container import Model, ValueType
from .companions import half_pairs, wrong_keys
from .data import Data
from .rule import Problem, rule
from .tensor_mends import as_f32


@rule("imatrix.contents", Severity.ERROR, says="llama-quantize needs these keys")
def imatrix_is_whole(model: Model) -> Iterator[Problem]:
    """An importance matrix has its three keys, and F32 sums and counts for each weight, for as many experts."""
    wanted = {
        "imatrix.datasets": ValueType.ARRAY,
        "imatrix.chunk_count": ValueType.U32,
        "imatrix.chunk_size": ValueType.U32,
    }
    yield from wrong_keys(model, wanted)
    yield from half_pairs(model, ".in_sum2", ".counts")
    for name, tensor in model.tensors.items():
        if name.endswith((".in_sum2", ".counts")) and tensor.type_name != "F32":
            yield Problem(name, "F32", tensor.type_name, "sums and counts must be F32", mend=as_f32(tensor))
        if not name.endswith(".in_sum2"):
            continue
        stem, rows = name.removesuffix(".in_sum2"), math.prod(tensor.shape[1:])
        counts = model.tensors.get(f"{stem}.counts")
        if counts and not _divides_among(tensor.element_count, rows, counts.element_count):
            yield Problem(counts.name, rows, counts.element_count, "not one count for each expert's sums")
        plain = model.tensors.get(f"{stem}.in_sum")
        if plain and plain.element_count != tensor.element_count:
            yield Problem(plain.name, tensor.shape, plain.shape, "not as many sums as sums of squares")


def _divides_among(sums: int, rows: int, counts: int) -> bool:
    """llama-quantize gives each count an equal share of the sums, whatever their shape."""
    return counts > 0 and sums % counts == 0 and (counts in (1, rows) or rows == 1)


@rule("imatrix.zeros", Severity.WARNING)
def imatrix_covers_every_weight(data: Data) -> Iterator[Problem]:
    """Calibration reached every weight and expert.

    One with no activations is quantized blind, or not at all at the smallest types.
    """
    for name, scan in data.each():
        if scan.zero_rows and name.endswith((".in_sum2", ".counts")):
            yield Problem(
                name, 0, f"{scan.zero_rows} of {scan.rows}", "no activations were seen; calibrate on more text"
            )
