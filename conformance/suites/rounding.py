"""What a target that rounds, such as a GPU or a program with an F16 cache, may do to an F32 model's outputs."""

from itertools import chain

from ..architectures import ModelView
from ..targets.driver import Evaluation
from .probes import spare_probes

# A target's noise is stated for a model of up to this many blocks, as nearly every tiny one is.
SHALLOW = 4
# With weights that are not F32, a backend may also keep the sums of a matrix product in F16.
WITH_F16_SUMS = 10


def noise_in(view: ModelView, noise: float) -> float:
    """Each block adds its own rounding."""
    return noise * max(1, view.block_count / SHALLOW)


def on_spare_probes(evaluation: Evaluation) -> Evaluation:
    return evaluation._replace(sequences=tuple(chain(*spare_probes(evaluation.vocabulary))))
