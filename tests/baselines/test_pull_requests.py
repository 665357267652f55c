"""Changes to real llama.cpp's saver, held against a report of their base."""

import json
import tomllib

import pytest

from gguf_conformance import run
from gguf_conformance.reports.acceptance import accepting_entry
from tests.support.savers import patched

pytestmark = pytest.mark.slow

# What the saver writes for these cases once its per-layer arrays have an entry for every block.
MTP_FIX = [
    ("keep", ("head_count", "head_count_kv", "feed_forward_length")),
    ("lengthen", "qwen35.attention.recurrent_layers"),
]
NO_ROPE_BASE = ("drop", ("rope.freq_base",))
MENDED = ["resave/qwen35/mtp/mtp-on", "resave/gemma4-assistant/all-keys/mtp-on", "resave/exaone-moe/zero-main/mtp-on"]
PEERS = ["resave/gpt2/plain", "resave/qwen2/plain", "resave/qwen3/plain", "resave/bert/plain"]


@pytest.fixture(scope="module")
def base(llama, tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "base.json"
    others = ["resave/qwen35moe/mtp/mtp-on", "resave/mimo2/zero-main/mtp-on"]
    path.write_text(run(target=patched(llama), cases=MENDED + PEERS + others).to_json())
    return path


def found(report, wanted):
    return {
        (result.id.split("/")[1], finding.rule, finding.label)
        for result in report.results
        for finding in result.findings
        if wanted(finding)
    }


def new_errors(report):
    return found(report, lambda finding: (finding.state, finding.severity) == ("new", "error"))


def test_the_mtp_fix_passes_and_is_listed_with_what_it_uncovers(llama, base):
    report = run(target=patched(llama, *MTP_FIX), cases=MENDED, against=base)
    assert report.exit_code == 0
    fixed = found(report, lambda finding: finding.state == "fixed")
    assert {
        ("qwen35", "keys.array-length", "mtp-array-length"),
        ("exaone-moe", "diff.hparam-lost", "zero-main"),
    } <= fixed
    assert {(name, rule) for name, rule, _ in found(report, lambda finding: finding.uncovered)} == {
        ("gemma4-assistant", "resave.runtime-hparam"),
        ("gemma4-assistant", "resave.outputs"),
        ("exaone-moe", "resave.reload"),
    }


def test_what_is_uncovered_fails_under_strict(llama, base):
    report = run(target=patched(llama, *MTP_FIX), cases=MENDED[1], against=base, strict=True)
    assert any(finding.uncovered for finding in report.results[0].failing(report.strict))


def test_a_key_dropped_beside_the_fix_fails(llama, base):
    report = run(target=patched(llama, *MTP_FIX, NO_ROPE_BASE), cases=MENDED[0], against=base)
    assert (report.exit_code, new_errors(report)) == (1, {("qwen35", "diff.hparam-lost", None)})


def test_a_new_architecture_is_not_charged_with_the_savers_old_defects(llama, base):
    report = run(target=patched(llama), architectures="phi2", cases="resave/*/plain", against=base)
    assert (report.exit_code, report.results[0].status) == (0, "known")
    assert ("phi2", "diff.chat-template", "chat-template") in found(report, lambda each: each.defect == "general")
    hybrid = run(target=patched(llama), cases="resave/qwen3next/mtp/mtp-on", against=base)
    assert (hybrid.exit_code, len(found(hybrid, lambda each: each.rule == "resave.reload"))) == (0, 1)


@pytest.mark.parametrize(
    ("case", "patches", "rule"),
    [
        ("phi2/plain", [NO_ROPE_BASE], "diff.hparam-lost"),
        # The base loses this key too, but only without main blocks.
        ("phi2/plain", [("drop", ("feed_forward_length",))], "diff.hparam-lost"),
        # Of the base's architectures, only one has this defect.
        ("eurobert/plain", [], "diff.tensor-lost"),
    ],
)
def test_a_new_architecture_is_charged_with_its_own(llama, base, case, patches, rule):
    report = run(target=patched(llama, *patches), cases=f"resave/{case}", against=base)
    assert (report.exit_code, rule in {rule for _, rule, _ in new_errors(report)}) == (1, True)


def test_an_architecture_that_the_base_build_does_not_know_is_new(llama, base, tmp_path):
    stored = json.loads(base.read_text())
    stored["results"].append({"id": "resave/phi2/plain", "status": "unsupported", "reason": "unknown"})
    (tmp_path / "base.json").write_text(json.dumps(stored))
    options = {"cases": "resave/phi2/plain", "against": tmp_path / "base.json"}
    assert [run(target=patched(llama, *each), **options).exit_code for each in ([], [NO_ROPE_BASE])] == [0, 1]


def test_the_entry_that_a_failure_gives_accepts_that_change_and_no_other(llama, base, tmp_path):
    options, accepted = {"cases": PEERS[1:3], "against": base}, tmp_path / "accepted.toml"
    accepted.write_text(accepting_entry(run(target=patched(llama, NO_ROPE_BASE), **options)))
    report = run(target=patched(llama, NO_ROPE_BASE), baseline=accepted, **options)
    assert (report.exit_code, accepting_entry(report)) == (0, "")
    assert "Say here why this is intended." in report.baseline.defects.values()

    worse = patched(llama, NO_ROPE_BASE, ("zero", "output_norm.weight"))
    report = run(target=worse, baseline=accepted, **options)
    assert report.exit_code == 1
    accepted.write_text(accepted.read_text() + "\n" + accepting_entry(report))
    assert run(target=worse, baseline=accepted, **options).exit_code == 0


def test_a_baseline_written_beside_a_report_holds_only_the_change(llama, base, tmp_path):
    options, accepted = {"cases": PEERS[1], "against": base}, tmp_path / "accepted.toml"
    assert run(target=patched(llama, NO_ROPE_BASE), write_baseline=accepted, **options).exit_code == 0
    written = [defect["id"] for defect in tomllib.loads(accepted.read_text())["defect"]]
    assert written == ["diff.hparam-lost", "resave.runtime-hparam", "resave.outputs"]


def test_labels_name_the_findings_of_any_build_and_excuse_none(llama, tmp_path):
    report = run(target=patched(llama, NO_ROPE_BASE), cases="resave/eurobert/plain")
    assert report.exit_code == 1
    assert {("eurobert", "diff.tensor-lost", "embedding-without-head"), ("eurobert", "diff.hparam-lost", None)} <= (
        new_errors(report)
    )
    assert "output head" in report.labels["embedding-without-head"]
    written = run(target=patched(llama), cases="resave/eurobert/plain", write_baseline=tmp_path / "known.toml")
    assert written.baseline.defects == report.labels
