"""The reference's outputs for a file that a target may have misread."""

import numpy as np
import pytest

from gguf_conformance.container import open_model
from gguf_conformance.reference.forward import storage
from gguf_conformance.suites.expected.readings import Reading, Readings
from gguf_conformance.targets.driver import Evaluation
from tests.support.drafts import Draft

EVALUATION = Evaluation(((1, 270, 33, 301, 5, 120),))
WHOLE = Draft.of("llama/all-tensors")


def logits(readings, *without):
    return readings.computed(Reading(frozenset(without)), EVALUATION).outputs[0]


@pytest.mark.parametrize("is_small", [True, False])
@pytest.mark.parametrize("name", ["blk.0.attn_q.bias", "llama.rope.freq_base"])
def test_leaving_a_name_out_is_like_a_file_without_it(name, is_small, tmp_path, monkeypatch):
    if not is_small:
        monkeypatch.setattr(storage, "_WEIGHTS_KEPT", 0)
    readings = Readings(open_model(WHOLE.write(tmp_path / "whole.gguf")))
    lacking = Readings(open_model(WHOLE.without(name).keys({name: None}).write(tmp_path / "lacking.gguf")))
    np.testing.assert_array_equal(logits(readings, name), logits(lacking))
    assert not np.allclose(logits(readings), logits(lacking))


def test_a_tiny_model_is_read_once_and_computed_once_for_each_reading(tmp_path):
    readings = Readings(open_model(path := WHOLE.write(tmp_path / "whole.gguf")))
    path.unlink()
    assert logits(readings) is logits(readings)
    assert logits(readings, "blk.0.attn_q.bias") is not logits(readings)
