"""The type that each tensor gets, against llama_model_quantize."""

import math

import numpy as np
import pytest

from gguf_conformance.architectures import keys
from gguf_conformance.container import open_model
from gguf_conformance.generators.recipes import Recipe, find_recipe, recipes_of
from gguf_conformance.reference.quantize.mixes import CALIBRATED_MIXES, MIXES, choose_types
from gguf_conformance.reference.quantize.overrides import NO_OVERRIDES, Overrides
from gguf_conformance.targets.driver import QuantizeOptions
from tests.support.catalogue import sampled_architectures
from tests.support.drafts import Draft, zeros


def disagreements(oracle, draft, mixes, folder, overrides=NO_OVERRIDES, is_calibrated=False):
    source, out, found = draft.write(folder / "in.gguf"), folder / "out.gguf", {}
    sizes = {name: each.shape[0] * math.prod(each.shape[2:]) for name, each in draft.tensors.items() if is_calibrated}
    activations = tuple((name, np.ones(size, np.float32).tobytes()) for name, size in sizes.items())
    options = QuantizeOptions(None, overrides.by_pattern, overrides.embedding, overrides.output, activations)
    for mix in mixes:
        assert oracle.ask("quantize_with", str(source), str(out), mix, 1, options, timeout=300) is None
        theirs = [(tensor.name, tensor.type_name) for tensor in open_model(out).tensors.values()]
        tensors = list(draft.tensors.values())
        choices = choose_types(draft.metadata, tensors, mix, overrides=overrides, is_calibrated=is_calibrated)
        ours = [(each.tensor.name, each.type.name) for each in choices]
        found |= {(mix, *left): right for left, right in zip(ours, theirs, strict=True) if left != right}
    return found


def with_thin_matrices(case):
    """The quantizer reads no shapes from the keys, so two rows of 256 can stand for every matrix."""
    draft = Draft.of(case)
    for name, tensor in draft.tensors.items():
        if len(tensor.shape) > 1 and tensor.type.name == "F32":
            draft = draft.with_tensor(zeros(name, (256, 2)))
    return draft


@sampled_architectures
def test_every_tensor_of_an_architecture(oracle, name, tmp_path):
    cases = recipes_of(name)
    recipe = cases.get("mtp-all-tensors") or cases.get("all-tensors") or cases["plain"]
    assert disagreements(oracle, with_thin_matrices(recipe), ("Q2_K", "Q4_K_M", "MXFP4_MOE"), tmp_path) == {}


@pytest.mark.parametrize(
    ("case_id", "values"),
    [
        ("llama/tied", {keys.BLOCK_COUNT: 17}),
        ("llama/moe", {keys.BLOCK_COUNT: 9, keys.EXPERT_COUNT: 8}),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("llama/plain", {keys.BLOCK_COUNT: 80}),
                ("llama/plain", {keys.BLOCK_COUNT: 80, keys.HEAD_COUNT: 4, keys.HEAD_COUNT_KV: 4}),
                ("llama/plain", {keys.HEAD_COUNT: 4, keys.HEAD_COUNT_KV: 1}),
                ("qwen2/plain", {keys.BLOCK_COUNT: 80}),
                ("falcon/plain", {keys.BLOCK_COUNT: 33}),
                ("nanbeige/plain", {keys.BLOCK_COUNT: 9}),
                ("deepseek2/plain", {keys.BLOCK_COUNT: 17}),
            ]
        ),
    ],
)
@pytest.mark.parametrize("is_calibrated", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_mix_at_depths_that_change_it(oracle, case_id, values, is_calibrated, tmp_path):
    recipe = find_recipe(case_id)
    draft = with_thin_matrices(Recipe(recipe.architecture, recipe.variant.but(values)))
    mixes = (*CALIBRATED_MIXES, "Q4_0", "Q5_0", "IQ4_NL", "IQ4_XS", "IQ3_M") if is_calibrated else MIXES
    assert disagreements(oracle, draft, mixes, tmp_path, is_calibrated=is_calibrated) == {}


@pytest.mark.parametrize(
    ("case_id", "overrides"),
    [
        ("llama/plain", Overrides(((r"blk\.[01]\.(attn_v|ffn_down)", "Q4_K"), ("ffn", "F16")))),
        ("llama/plain", Overrides((("weight", "Q4_1"),), embedding="Q5_0")),
        ("llama/tied", Overrides(output="Q5_1")),
        ("llama/tied", Overrides((("embd", "Q4_1"),), output="Q5_1")),
        ("llama/tied", Overrides(embedding="BF16", output="Q5_1")),
        ("gemma3n/plain", Overrides(embedding="Q5_0")),
        ("gemma3n/plain", Overrides((("token_embd", "Q4_1"),), embedding="Q5_0")),
    ],
)
def test_overrides_rank_as_in_llama_cpp(oracle, case_id, overrides, tmp_path):
    recipe = find_recipe(case_id)
    depth = {keys.BLOCK_COUNT: 9} if case_id == "llama/plain" else {}
    draft = with_thin_matrices(Recipe(recipe.architecture, recipe.variant.but(depth)))
    assert disagreements(oracle, draft, ("Q4_K_M", "F16"), tmp_path, overrides) == {}


@pytest.mark.parametrize("row", [24, 96, 192])
def test_rows_that_are_not_whole_blocks(oracle, row, tmp_path):
    draft = with_thin_matrices("llama/plain")
    for name in ("token_embd.weight", "output.weight", "blk.0.attn_q.weight", "blk.1.ffn_down.weight"):
        draft = draft.with_tensor(zeros(name, (row, 2)))
    assert disagreements(oracle, draft, [mix for mix in MIXES if mix != "Q1_0"], tmp_path) == {}


def test_the_grid_types_fall_back(oracle, tmp_path):
    assert disagreements(oracle, Draft.of("llama/plain"), CALIBRATED_MIXES, tmp_path, is_calibrated=True) == {}
