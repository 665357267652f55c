import re

import numpy as np
import pytest

from docs.generate import pinned_baseline
from gguf_conformance import check, run
from gguf_conformance.architectures.registry import architectures
from gguf_conformance.generators.adapters import is_adaptable, lora_for
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import find_recipe
from gguf_conformance.globs import matches
from gguf_conformance.suites.adapter_models import adaptations_of
from gguf_conformance.suites.adapter_runs import Rig
from tests.support.drafts import Draft
from tests.support.findings import subjects


def kinds(architecture):
    return {
        (variant, each.output): {re.sub(r"^blk\.\d+\.|\.weight$", "", slot.name) for slot in each.matrices}
        for variant, each in adaptations_of(architecture)
    }


def test_a_variant_is_taken_for_the_matrices_that_it_brings():
    attention, ffn = {"attn_q", "attn_k", "attn_v", "attn_output"}, {"ffn_gate", "ffn_up", "ffn_down"}
    assert kinds("llama") == {
        ("plain", "logits"): {"token_embd", "output", *attention, *ffn},
        ("tied", "logits"): {"token_embd"},
        ("moe", "logits"): {"ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"},
        ("fused-qkv", "logits"): {"attn_qkv"},
    }
    assert kinds("qwen35")["mtp", "MTP logits"] > {"nextn.eh_proj", "token_embd", *attention, *ffn}


@pytest.mark.slow
def test_every_architecture_has_its_plain_model_adapted():
    assert [name for name in architectures() if "plain" not in dict(adaptations_of(name))] == []


# Between them: experts, matrices by head, a second table of tokens, and a projection that is named like one.
@pytest.mark.parametrize("recipe_id", ["deepseek2/plain", "gemma3n/plain", "kokoro/plain"])
def test_check_accepts_the_adapters_beside_their_model(recipe_id, tmp_path):
    recipe, model = find_recipe(recipe_id), Draft.of(recipe_id)
    lora = lora_for(filter(is_adaptable, plan(recipe.architecture, recipe.variant).slots), 1.0)
    model.write(tmp_path / "model.gguf")
    lora.file_for(model).write(tmp_path / "lora.gguf")
    assert [result.status for result in check(tmp_path).results] == ["pass", "pass"]


@pytest.mark.parametrize(("probes_hit", "expected"), [(2, {}), (3, {"adapter.removal": ["removed"]})])
def test_one_sequence_that_disagrees_counts_only_if_that_recurs(llama, monkeypatch, probes_hit, expected):
    """As when rounding tips a router."""
    evaluate, hit = Rig._evaluate, []

    def tipped(rig, path, evaluation):
        outputs = evaluate(rig, path, evaluation)
        if str(path).endswith("/removed.merged.gguf") and len(hit) < probes_hit:
            hit.append(evaluation.sequences)
            outputs[1] = (np.frombuffer(outputs[1], np.float32) * np.float32(1.1)).tobytes()
        return outputs

    monkeypatch.setattr(Rig, "_evaluate", tipped)
    report = run(target=llama, architectures="llama", cases="adapter/llama/moe/removal", jobs=1)
    assert (subjects(report), len(set(hit))) == (expected, probes_hit)


@pytest.mark.slow
def test_the_baseline_names_no_matrix_that_is_sound(llama):
    """Otherwise it would hide that matrix's being skipped. These have sound and skipped ones of like names."""
    report = run(target=llama, suites="adapter", architectures=["deepseek32", "kimi-k31", "rwkv7", "clef"], jobs=1)
    known = [match for defect in pinned_baseline().defects for match in defect.matches]
    for result in report.results:
        _, architecture, variant, *mode = result.id.split("/")
        globs = [
            g.subject for each in known if each.covers(result.id) for g in each.symptoms.get("adapter.skipped", ())
        ]
        names = [
            slot.name
            for name, each in adaptations_of(architecture)
            if name == variant and (each.output == "MTP logits") == (mode == ["draft"])
            for slot in each.matrices
        ]
        skipped = [i.subject for each in result.findings if each.rule == "adapter.skipped" for i in each.items]
        assert {name for name in names if globs and matches(name, globs)} == set(skipped), result.id
