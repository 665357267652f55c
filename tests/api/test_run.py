import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from gguf_conformance import ConformanceError, diff, run
from gguf_conformance.container import Value, ValueType
from tests.support.drafts import Draft, text
from tests.support.findings import subjects, warnings
from tests.support.savers import faulty
from tests.support.shards import write_shards


def test_keep_holds_the_files_of_failed_cases_only(tmp_path):
    target = faulty("drop-tensor", "output.weight")
    cases = ["resave/llama/plain", "resave/llama/tied"]
    failed, passed = run(target=target, architectures="llama", cases=cases, keep=tmp_path).results
    assert (failed.kept, passed.kept) == (str(tmp_path / "llama" / "plain"), None)
    original, saved = sorted(tmp_path.rglob("*.gguf"))
    assert (original.parent, original.name, saved.name) == (Path(failed.kept), "original.gguf", "saved.gguf")
    assert subjects(diff(original, saved)) == subjects(failed)


def test_a_users_own_model_gets_modes_and_is_left_alone(tmp_path, llama):
    path = Draft.of("qwen35/mtp").write(tmp_path / "my modèl.gguf")
    before = path.read_bytes()
    report = run(models=path, suites="resave", baseline="none", keep=tmp_path / "kept")
    assert [result.id for result in report.results] == [f"resave/qwen35/{path.name}/mtp-{on}" for on in ("on", "off")]
    assert set(subjects(report)["keys.array-length"]) == {"qwen35.attention.recurrent_layers"}
    assert path.read_bytes() == before


def test_a_users_shards_run_once_from_any_of_them(tmp_path, llama):
    paths = write_shards(Draft.of("llama/minimal"), tmp_path, [0, 6])
    report = run(models=paths[1:], suites=["load", "resave"], strict=True, baseline="none")
    assert [(result.id, result.status) for result in report.results] == [
        (f"{suite}/llama/{paths[0].name}", "pass") for suite in ("load", "resave")
    ]


def test_a_users_draft_model_is_compared_without_its_companion(tmp_path, llama):
    path = Draft.of("gemma4-assistant/plain").write(tmp_path / "draft.gguf")
    report = run(models=path, cases="*/mtp-on", baseline="none")
    assert [result.status for result in report.results] == ["pass", "fail"]
    assert "needs the gemma4 model" in report.results[0].findings[0].message


def test_files_of_one_name_get_distinct_ids_and_a_damaged_one_stops_no_other(tmp_path):
    for folder in "abc":
        (tmp_path / folder).mkdir()
        Draft.of("llama/plain").write(tmp_path / folder / "m.gguf")
    (tmp_path / "b" / "m.gguf").write_bytes(b"<html>")
    report = run(target="reference", suites="resave", models=tmp_path)
    assert {result.id: result.status for result in report.results} == {
        "resave/llama/m.gguf": "pass",
        "resave/llama/m.gguf~2": "pass",
        "resave/unknown/m.gguf": "fail",
    }


def test_a_model_that_the_target_refuses_fails_both_suites(tmp_path, llama):
    draft = Draft.of("llama/plain").keys({"llama.block_count": Value(ValueType.I32, 2)})
    report = run(models=draft.write(tmp_path / "a.gguf"))
    assert (report.exit_code, subjects(report)) == (1, {"load.failed": ["llama.block_count"] * 2})


@pytest.mark.parametrize("lists_architectures", [True, False])
def test_an_architecture_that_the_target_lacks_is_unsupported(tmp_path, llama, lists_architectures):
    path = Draft.of("llama/plain").keys({"general.architecture": text("novel")}).write(tmp_path / "a.gguf")
    report = run(target=llama if lists_architectures else replace(llama, architectures=None), models=path)
    assert (report.exit_code, {result.status for result in report.results}) == (2, {"unsupported"})


def test_an_architecture_that_only_the_target_knows_is_reported():
    target = faulty("rewrite", architectures={"gpt2": True, "gpt9": True})
    report = run(target=target, suites="resave", architectures="gpt[29]")
    assert (report.exit_code, warnings(report)) == (0, {"target.undeclared-architecture": ["gpt9"]})
    assert (report.results[-1].id, report.results[-1].status) == ("resave/gpt9/undeclared", "unsupported")


def test_a_full_disk_is_our_error_and_not_the_savers(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    report = run(target="reference", architectures="gpt2", cases="resave/gpt2/plain")
    assert (report.exit_code, report.results[0].status, "TMPDIR" in report.results[0].reason) == (2, "error", True)


def test_processes_give_the_same_report():
    options = {"target": "reference", "architectures": ["gpt2", "mamba2"], "hashes": True}
    assert run(jobs=2, **options) == run(jobs=1, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"suites": "reload"}, "no suite 'reload'"),
        ({"architectures": ["llama", "lama"]}, "no architecture matches 'lama'"),
        ({"architectures": "llama", "cases": "x"}, "nothing matches"),
        ({"target": "ollama"}, "unknown target 'ollama'"),
        ({"baseline": "absent.toml"}, "does not exist"),
        ({"timeout": 0}, "timeout"),
    ],
)
def test_a_mistaken_request_is_refused(options, words):
    with pytest.raises(ConformanceError, match=words):
        run(**{"target": "reference", **options})
