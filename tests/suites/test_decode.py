"""Which models and checks the `decode` suite chooses, and how it measures."""

import math

import numpy as np
import pytest

from gguf_conformance.architectures.registry import architectures
from gguf_conformance.suites.feeding.measure import errors_of
from gguf_conformance.suites.feeding.modes import tiny_modes
from gguf_conformance.targets.script import Output


def modes(name):
    return tiny_modes(architectures()[name])


def outputs(*rows):
    return [Output(0, place, np.array(row, np.float32).tobytes()) for place, row in enumerate(rows)]


def test_only_variants_that_change_the_graph_or_the_cache_are_fed():
    llama = modes("llama")
    assert list(llama["plain"]) == ["batch", "sequences", "settings", "state", "copy", "rollback", "shift"]
    assert (list(llama["yarn"]), list(llama["fused-qkv"])) == (["brief", "shift"], ["brief"])
    assert not {"q8_0", "spm", "tied", "uniform-arrays"} & llama.keys()


def test_modes_follow_from_the_declaration():
    assert "window" in modes("gemma3")["plain"]
    assert list(modes("bert")["plain"]) == ["batch", "settings", "pooling"]
    assert list(modes("dream")["plain"]) == ["batch", "settings"]
    assert list(modes("qwen35")["zero-main"]) == ["draft"]


@pytest.mark.slow
def test_every_architecture_is_fed_and_no_two_checks_of_a_case_share_a_name():
    for name in architectures():
        assert modes(name)["plain"], name
        for checks in (checks for variant in modes(name).values() for checks in variant.values()):
            assert len({check.name for check in checks}) == len(checks), name


def test_one_wrong_output_is_not_drowned_by_the_right_ones():
    errors = errors_of(outputs(*[[3, 4]] * 8), outputs(*[[3, 4]] * 7, [3, 9]), "none")
    assert (errors.quantile(1), errors.quantile(0.75), [each.place for each in errors.above(0.5)]) == (1, 0, [7])


def test_one_output_that_is_not_finite_fails_at_any_share():
    errors = errors_of(outputs(*[[3, 4]] * 8), outputs(*[[3, 4]] * 7, [3, math.nan]), "none")
    assert errors.quantile(0.5) == math.inf


@pytest.mark.parametrize(("pooling", "pooled"), [("mean", [2, 3]), ("cls", [1, 2]), ("last", [3, 4])])
def test_pooled_outputs_are_held_against_the_tokens_own(pooling, pooled):
    assert errors_of(outputs([1, 2], [3, 4]), outputs([0, 0], pooled)[1:], pooling).values == [0]
