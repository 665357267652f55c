"""A known defect excuses no other damage under the same subject."""

import pytest

from docs.generate import ROOT, pinned_baseline
from gguf_conformance import run
from gguf_conformance.baselines.shipped import ranking
from tests.support.drafts import f32
from tests.support.findings import subjects
from tests.support.savers import faulty, patched

SHIPPED = ROOT / "fixtures" / pinned_baseline().name
MULTIPLIER = "mistral4.rope.scaling.yarn_log_multiplier"
NORM = "blk.0.attn_q_norm.weight"


def gates(target, case, folder):
    """Each way to record what this target does."""
    (folder / "base.json").write_text(run(target=target, cases=case, baseline="none").to_json())
    run(target=target, cases=case, baseline="none", write_baseline=folder / "known.toml")
    return [{"against": folder / "base.json"}, {"baseline": folder / "known.toml"}]


@pytest.mark.parametrize(
    ("case", "patch", "subject"),
    [
        ("resave/k2-horizon/plain", ("zero", NORM), NORM),
        ("resave/mistral4/all-keys", ("keys", {MULTIPLIER: f32(123.0)}), MULTIPLIER),
    ],
)
def test_a_known_wrong_value_may_not_become_another(llama, tmp_path, case, patch, subject):
    for gate in (*gates(patched(llama), case, tmp_path), {"baseline": SHIPPED}):
        assert run(target=patched(llama), cases=case, **gate).exit_code == 0
        [result] = run(target=patched(llama, patch), cases=case, **gate).results
        assert subject in [item.subject for finding in result.failing(strict=False) for item in finding.items], gate


def test_a_known_refusal_is_no_excuse_for_a_crash_or_a_hang(tmp_path):
    case = "resave/gpt2/plain"
    for gate in gates(faulty("write-nothing"), case, tmp_path):
        assert run(target=faulty("write-nothing"), cases=case, **gate).exit_code == 0
        assert run(target=faulty("crash"), cases=case, **gate).exit_code == 1
    assert run(target=faulty("hang"), cases=case, timeout=1, **gate).exit_code == 1


def test_a_shipped_abort_is_no_excuse_for_another_crash():
    report = run(target=faulty("crash"), cases="resave/llama/unigram", baseline=SHIPPED)
    assert (report.exit_code, subjects(report)) == (1, {"resave.save": ["save"]})


def test_the_shipped_defects_come_most_harmful_first():
    assert [defect.id for defect in pinned_baseline().defects] == ranking()


def test_a_bare_subject_still_excuses_every_kind(tmp_path):
    (tmp_path / "known.toml").write_text(
        'version = 1\n[[defect]]\nid = "a"\nreason = "b"\n[[defect.match]]\ncases = ["*"]\n"resave.save" = ["save"]'
    )
    options = {"cases": "resave/gpt2/plain", "baseline": tmp_path / "known.toml"}
    assert [run(target=faulty(fault), **options).exit_code for fault in ("crash", "write-nothing")] == [0, 0]


def test_a_model_known_not_to_run_in_load_is_known_not_to_in_resave(llama, tmp_path):
    run(target=llama, cases="load/plamo2/headless-mixers", baseline="none", write_baseline=tmp_path / "known.toml")
    [result] = run(target=llama, cases="resave/plamo2/headless-mixers", baseline=tmp_path / "known.toml").results
    assert [finding.state for finding in result.findings if finding.rule == "load.run"] == ["known"]
