"""The `adapter` suite against real llama.cpp, clean and with silent defects."""

import pytest

from gguf_conformance import run
from gguf_conformance.reports import Severity, State
from tests.support.drafts import Draft
from tests.support.findings import subjects
from tests.support.sabotage import Saboteur


@pytest.fixture(scope="module")
def saboteur(llama, tmp_path_factory):
    return Saboteur("adapter", tmp_path_factory.mktemp("sabotage"))


def new_errors(case, **options):
    """By case, under the shipped baseline."""
    report = run(suites="adapter", architectures=case.partition("/")[0], cases=f"adapter/{case}", jobs=1, **options)
    assert all(result.is_judged for result in report.results)
    found = {
        (result.id.removeprefix("adapter/"), finding.rule): [item.subject for item in finding.items]
        for result in report.results
        for finding in result.findings
        if finding.state is State.NEW and finding.severity is Severity.ERROR
    }
    assert report.exit_code == bool(found)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "weight"),
    [
        ("llama/plain", "blk.1.attn_k.weight"),
        ("llama/plain", "token_embd.weight"),
        ("llama/moe", "blk.0.ffn_down_exps.weight"),
        ("qwen35/mtp/draft", "blk.2.nextn.eh_proj.weight"),
        # The baseline knows of other skipped matrices in this model.
        ("deepseek2/plain", "blk.1.attn_output.weight"),
    ],
)
def test_a_skipped_weight_is_named(saboteur, monkeypatch, case, weight):
    assert new_errors(case) == {}
    saboteur.plant(f"skip {weight}", monkeypatch)
    assert new_errors(case) == {(case, "adapter.skipped"): [weight]}


def test_llama_passes_every_check(llama):
    results = run(target=llama, suites="adapter", architectures="llama", cases="adapter/llama/plain*").results
    assert [(result.status, result.findings) for result in results] == [("pass", ())] * 5


@pytest.mark.parametrize(
    ("defect", "mode", "rule", "named"),
    [
        ("skip blk.0.ffn_up.weight", "", "skipped", ["blk.0.ffn_up.weight"]),
        ("no alpha", "/alpha", "alpha", ["alpha 2.5", "alpha 12 at scale 0.25"]),
        ("scale 0 means 1", "/scale", "scale", ["scale 0", "scale 0 after 1"]),
        ("no removal", "/removal", "removal", ["removed"]),
        ("at most 29", "/stacked", "stacked", ["30 adapters"]),
    ],
)
def test_one_defect_fails_one_mode(saboteur, monkeypatch, defect, mode, rule, named):
    saboteur.plant(defect, monkeypatch)
    assert new_errors("llama/plain*") == {(f"llama/plain{mode}", f"adapter.{rule}"): named}


def test_matrices_that_are_wrong_only_together(saboteur, monkeypatch):
    saboteur.plant("mixed up", monkeypatch)
    assert new_errors("llama/plain") == {("llama/plain", "adapter.misapplied"): ["all together"]}


def test_a_weight_whose_adapter_is_applied_once_of_twice_is_misapplied(llama):
    assert new_errors("deepseek2/tied", baseline="none") == {
        ("deepseek2/tied", "adapter.misapplied"): ["token_embd.weight"]
    }


def test_a_crash_names_its_weight_and_the_others_are_still_checked(saboteur, monkeypatch):
    saboteur.plant("skip blk.0.attn_q.weight", monkeypatch)
    assert new_errors("gemma/plain", baseline="none") == {
        ("gemma/plain", "adapter.run"): ["token_embd.weight"],
        ("gemma/plain", "adapter.skipped"): ["blk.0.attn_q.weight"],
    }


def test_matrices_that_do_not_move_the_outputs_are_noted(llama):
    [result] = run(target=llama, suites="adapter", architectures="cogvlm", cases="adapter/cogvlm/plain").results
    noted = subjects(result, Severity.INFO)["runtime.not-run"]
    assert (len(noted), all(".vis_" in name for name in noted)) == (10, True)


def test_the_users_own_model_is_unsupported(llama, tmp_path):
    path = Draft.of("llama/plain").write(tmp_path / "own.gguf")
    [result] = run(target=llama, suites="adapter", models=path, baseline="none").results
    assert (result.status, "F32 weights" in result.reason) == ("unsupported", True)
