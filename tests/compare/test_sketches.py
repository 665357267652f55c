import math

import numpy as np
import pytest

from gguf_conformance.compare.outputs import nmse, numbers_of
from gguf_conformance.compare.sketches import estimated_nmse, sketch

LOGITS = np.random.default_rng(0).normal(size=(64, 320))


def estimate(before, after):
    return estimated_nmse(sketch(before.ravel(), 64), sketch(after.ravel(), 64))


@pytest.mark.parametrize("size", [1e-5, 1e-3, 1.0])
@pytest.mark.parametrize("where", [np.s_[:], np.s_[63], np.s_[:, 7], np.s_[5, 5]], ids=["all", "row", "column", "one"])
def test_the_estimate_is_near_the_truth_wherever_the_error_is(size, where):
    changed = LOGITS.copy()
    changed[where] += size
    truth = np.square(changed - LOGITS).sum() / np.square(LOGITS).sum()
    assert nmse(LOGITS, changed) == pytest.approx(truth)
    assert 0.5 < estimate(LOGITS, changed) / truth < 2


def test_order_size_and_nan_all_count():
    spoiled = LOGITS.copy()
    spoiled[0, 0] = math.nan
    assert estimate(LOGITS, LOGITS[::-1]) > 1
    assert (estimate(LOGITS, LOGITS[1:]), estimate(LOGITS, spoiled), estimate(spoiled, spoiled)) == (
        math.inf,
        math.inf,
        0,
    )


@pytest.mark.parametrize("floor", [-math.inf, -3.4e38, -1e30])
def test_tokens_that_are_ruled_out_hide_nothing(floor):
    before, after = LOGITS.astype(np.float32), (1.1 * LOGITS).astype(np.float32)
    before[:, :100] = after[:, :100] = floor
    assert estimate(numbers_of(before.tobytes()), numbers_of(after.tobytes())) > 1e-3


def test_the_projection_never_changes():
    """Stored reports depend on it."""
    assert sketch(np.arange(8.0), 4) == "AAAAQYdQPUEAADBBAACAPwAAQEAAAEDA"
