"""The runner takes any suite in the catalogue."""

import pytest

from gguf_conformance import run
from gguf_conformance.listings import explain, list_cases
from gguf_conformance.reports import CaseId
from gguf_conformance.reports.text import render
from tests.support.drafts import Draft
from tests.support.findings import subjects


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_new_suite_needs_only_its_line_in_the_catalogue(with_toy, jobs, tmp_path):
    report = run(target="reference", architectures="qwen[23]*", cases=["toy/*", "load/*"], jobs=jobs, keep=tmp_path)
    results = {result.id: result for result in report.results}
    listed = [CaseId.parse(each["id"]) for each in list_cases("qwen[23]*")]
    assert list(results) == [str(each) for each in listed if each.suite in ("load", "toy") and each.mode != "repack"]
    assert (results["toy/qwen2/plain"].status, subjects(results["toy/qwen2/tied"])) == (
        "pass",
        {"toy.head": ["output.weight"]},
    )
    assert (report.exit_code, report.rules["toy.head"]) == (1, {"summary": "The model has an output head."})
    assert (tmp_path / "qwen2" / "tied" / "original.gguf").exists()
    assert "The model has an output head." in explain("toy.head")


def test_it_takes_the_users_models_and_baselines(with_toy, tmp_path):
    options = {"target": "reference", "suites": "toy", "models": Draft.of("qwen2/tied").write(tmp_path / "a.gguf")}
    assert run(**options).exit_code == 1
    run(**options, write_baseline=tmp_path / "known.toml")
    assert [each.status for each in run(**options, baseline=tmp_path / "known.toml").results] == ["known"]


def test_what_was_not_run_reaches_the_report(with_toy):
    report = run(target="reference", architectures="qwen2", cases="toy/qwen2/plain")
    assert report.results[0].blocked == {"toy.logits": "the target runs nothing"}
    assert "1 case judged with rules not run: the target runs nothing" in render(report)


@pytest.mark.parametrize("text", ["load/llama/plain", "resave/qwen35/mtp/mtp-on", "load/llama/a b.gguf~2", "split/*"])
def test_an_id_is_written_as_it_was_read(text):
    assert str(CaseId.parse(text)) == text
