"""Rules for tensor data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from ..architectures.slot import significant
from ..container import Model
from ..container.scan import TensorScan
from .rule import Blocked, Problem, rule

_ESSENTIAL = re.compile(r"(token_embd|output|blk\.\d+\.(attn_(q|k|v|qkv)|ffn_(gate|up|gate_up)(_exps)?))\.weight")


@dataclass(frozen=True)
class Data:
    model: Model
    # None if the data was not read.
    scans: Mapping[str, TensorScan] | None

    def each(self) -> Iterator[tuple[str, TensorScan]]:
        if self.scans is None:
            raise Blocked("only the header was read")
        return iter(self.scans.items())

    def zero_matrices(self) -> Iterator[str]:
        """Biases and token-type tables may be all zeros."""
        for name, scan in self.each():
            is_matrix = name.endswith(".weight") and len(significant(self.model.tensors[name].shape)) > 1
            if is_matrix and name != "token_types.weight" and scan.zero_rows == scan.rows > 0:
                yield name


@rule("values.not-finite", Severity.ERROR)
def numbers_are_finite(data: Data) -> Iterator[Problem]:
    """No weight or block scale is NaN or infinite.

    llama.cpp looks only under `--check-tensors`. The usual cause is overflow in a conversion to F16.
    """
    for name, scan in data.each():
        if scan.not_finite:
            yield Problem(name, 0, scan.not_finite, "NaN or infinite weights or scales; convert the model again")


@rule("values.zero-matrix", Severity.ERROR)
def essential_matrices_hold_weights(data: Data) -> Iterator[Problem]:
    """The embedding, the output head and the input projections of attention and FFN are not all zeros."""
    message = "all zeros, as from a download or a conversion that stopped early"
    return (Problem(name, message=message) for name in data.zero_matrices() if _ESSENTIAL.fullmatch(name))


@rule("values.idle-matrix", Severity.WARNING)
def other_matrices_hold_weights(data: Data) -> Iterator[Problem]:
    """No other matrix is all zeros.

    This is a warning because an output projection is sometimes zeroed on purpose, to add a block that does nothing yet.
    """
    message = "all zeros, so this part of the model does nothing"
    return (Problem(name, message=message) for name in data.zero_matrices() if not _ESSENTIAL.fullmatch(name))
