"""How far a target's outputs may be from the reference's. docs/suites/forward.md has the noise behind each figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...architectures import ModelView
from ...compare.outputs import Numbers, nmse, numbers_of
from ...container import Model
from ...reference.forward import Array
from ...reference.forward.definition import definition_of
from ..rounding import SHALLOW, WITH_F16_SUMS


@dataclass(frozen=True)
class Tolerance:
    nmse: float
    # Rounding may send a token to another expert, so the error is that of the median position.
    by_median: bool = False
    # Where that is rare, the error is that of the best sequence, which a fault in a few positions of each still spoils.
    by_best_sequence: bool = False

    def error(self, expected: Sequence[Array], actual: Sequence[bytes]) -> float:
        wanted, given = as_given(np.concatenate(expected)), numbers_of(b"".join(actual))
        if wanted.shape != given.shape or not np.isfinite(given).all():
            return nmse(wanted, given)
        if self.by_best_sequence:
            return min(map(nmse, map(as_given, expected), map(numbers_of, actual)))
        if self.by_median:
            rows = sum(map(len, expected))
            return float(np.median(list(map(nmse, np.split(wanted, rows), np.split(given, rows)))))
        return nmse(wanted, given)


EXACT = Tolerance(1e-6)
_HALF = 1e-4
_BRAIN_FLOAT = 2e-3
_QUANTIZED = 2e-2
# Each GELU from ggml's table adds about 3e-8, which later blocks amplify: 4 of Gemma 4's have come to 2e-6.
_FEW_GELUS = 3


def as_given(expected: Array) -> Numbers:
    """In the form in which a target's outputs are compared."""
    return numbers_of(expected.astype(np.float32).tobytes())


def _has_many_gelus(view: ModelView) -> bool:
    definition = definition_of(view.architecture)
    return definition is not None and definition.has_gelu and view.block_count > _FEW_GELUS


def tolerance_for(model: Model, view: ModelView, noise: float = 0.0, *, chosen_probes: bool = False) -> Tolerance:
    """ggml rounds activations to the precision of the weights that they are multiplied with.

    `noise` is what the target's own rounding may add. A tiny model's `chosen_probes` give its routers a margin.
    """
    types, run = {tensor.type_name for tensor in model.tensors.values()}, view.architecture.run
    if model.is_quantized:
        limit = _QUANTIZED
    elif "BF16" in types:
        limit = _BRAIN_FLOAT
    elif "F16" in types or run.rounds_to_f16 or _has_many_gelus(view):
        limit = _HALF
    elif noise > EXACT.nmse:
        # The margin shrinks with the number of blocks.
        seldom = chosen_probes and view.block_count <= SHALLOW
        return Tolerance(noise, bool(view.experts) and not seldom, bool(view.experts) and seldom)
    else:
        return EXACT
    return Tolerance(max(limit, WITH_F16_SUMS * noise), by_median=bool(view.experts))
