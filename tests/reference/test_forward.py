"""The reference forward pass, without a target. tests/oracles holds it against transformers and llama.cpp."""

import cProfile
import tracemalloc

import numpy as np
import pytest

from gguf_conformance import split
from gguf_conformance.architectures import keys
from gguf_conformance.architectures.registry import architectures, view_of
from gguf_conformance.container import open_model
from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.recipes import Recipe, find_recipe
from gguf_conformance.reference.forward import NoReference, exact_gelu, gelu, storage
from gguf_conformance.reference.forward.compute import Reference
from gguf_conformance.reference.forward.definition import definition_of
from tests.support.catalogue import sampled_architectures
from tests.support.drafts import Draft
from tests.support.sensitivity import Case, unexplained_and_stale

TOKENS = (1, 270, 33, 301, 5, 120, 288, 77)


def logits(path):
    model = open_model(path)
    return Reference(model, view_of(model)).main([TOKENS]).outputs[0]


def test_coverage():
    defined = {name: definition_of(each) for name, each in architectures().items()}
    assert [name for name, definition in defined.items() if definition is None] == []
    drafting = [name for name, each in architectures().items() if each.mtp and each.mtp.drafts]
    assert [name for name in drafting if not defined[name].draft] == []


@pytest.mark.slow
def test_a_pass_says_whether_it_has_a_gelu(tmp_path):
    """Or a deep model would be held to a tolerance that ggml's table cannot meet."""

    def calls_gelu(name):
        case = Case(find_recipe(f"{name}/plain"), tmp_path)
        with cProfile.Profile() as profile:
            case.compute(case.view)
        return any(each.code in (gelu.__code__, exact_gelu.__code__) for each in profile.getstats())

    assert [name for name, each in architectures().items() if calls_gelu(name) != definition_of(each).has_gelu] == []


@sampled_architectures
def test_each_tensor_and_hparam_moves_the_outputs_or_has_a_reason(name, tmp_path):
    """tests/support/unmoved.toml has the reasons."""
    assert unexplained_and_stale(name, tmp_path) == ([], [])


@pytest.mark.parametrize("recipe_id", ["llama/q4_k", "llama/moe"])
def test_shards_and_parts_give_the_same(recipe_id, tmp_path, monkeypatch):
    whole = Draft.of(recipe_id).write(tmp_path / "model.gguf")
    expected = logits(whole)
    split(whole, tmp_path / "part", max_tensors=5)
    monkeypatch.setattr(storage, "_WEIGHTS_AT_ONCE", 1000)
    monkeypatch.setattr(storage, "_WEIGHTS_KEPT", 0)
    np.testing.assert_allclose(logits(next(tmp_path.glob("part-00001-*"))), expected, atol=1e-10)


def test_a_missing_tensor_is_named(tmp_path):
    with pytest.raises(NoReference, match=r"the file has no blk\.1\.ffn_up\.weight"):
        logits(Draft.of("llama/plain").without("blk.1.ffn_up.weight").write(tmp_path / "model.gguf"))


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ({keys.BLOCK_COUNT: 6}, {keys.BLOCK_COUNT: 30}),
        ({keys.BLOCK_COUNT: 1, keys.EXPERT_COUNT: 6}, {keys.BLOCK_COUNT: 1, keys.EXPERT_COUNT: 30}),
    ],
    ids=["blocks", "experts"],
)
def test_memory_does_not_grow_with_the_weights(small, large, tmp_path):
    plain, peaks = find_recipe("llama/plain"), []
    for values in (small, large):
        variant = plain.variant.but({keys.FEED_FORWARD_LENGTH: 4096, **values})
        if keys.EXPERT_COUNT in values:
            variant = variant.but({keys.EXPERT_USED_COUNT: 2})
        write_model(Recipe(plain.architecture, variant), tmp_path / "model.gguf")
        tracemalloc.start()
        logits(tmp_path / "model.gguf")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.02 * peaks[0]
