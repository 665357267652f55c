"""Suite `forward` fails real llama.cpp for each defect that is planted in it, with no base report."""

import json

import jsonschema
import pytest

from gguf_conformance import report as read_report
from gguf_conformance import run
from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reference.forward import storage
from gguf_conformance.reports import Severity, State, html
from gguf_conformance.reports.text import render
from tests.support.drafts import Draft, f32
from tests.support.findings import subjects
from tests.support.sabotage import Saboteur

OUTPUTS = "forward.outputs"


@pytest.fixture(scope="module")
def saboteur(llama, tmp_path_factory):
    return Saboteur("graph", tmp_path_factory.mktemp("saboteur"))


def forward(llama, model):
    return run(target=llama, suites="forward", architectures=model.partition("/")[0], cases=f"forward/{model}")


def new_errors(report):
    findings = (each for result in report.results for each in result.findings)
    errors = (each for each in findings if (each.severity, each.state) == (Severity.ERROR, State.NEW))
    return [(finding.rule, item) for finding in errors for item in finding.items]


DEFECTS = [
    ("no-rope", "llama/plain", OUTPUTS, 0),
    ("rope-type", "qwen3/plain", OUTPUTS, 0),
    ("rope-base", "llama/plain", OUTPUTS, 0),
    ("yarn-factor", "llama/yarn", OUTPUTS, 0),
    ("yarn-beta", "qwen2/yarn", OUTPUTS, 0),
    ("alibi", "bloom/plain", OUTPUTS, 0),
    ("attention-scale", "bert/plain", OUTPUTS, 0),
    ("activation", "nomic-bert/plain", OUTPUTS, "0's FFN"),
    ("no-sinks", "gpt-oss/plain", OUTPUTS, 0),
    ("epsilon", "mamba2/plain", OUTPUTS, 0),
    ("activation", "llama/plain", OUTPUTS, 0),
    ("routing", "qwen3moe/plain", OUTPUTS, 0),
    ("router-bias", "deepseek2/plain", "forward.ignored", 1),
    ("no-softcap", "gemma2/plain", OUTPUTS, 0),
    ("window-blocks", "gemma2/plain", OUTPUTS, 0),
    ("no-mask", "qwen35/plain", OUTPUTS, 1),
    ("ignore:llama.rope.freq_base", "llama/plain", "forward.ignored", 0),
    ("ignore:deepseek2.expert_weights_scale", "deepseek2/plain", "forward.ignored", 1),
]


@pytest.mark.parametrize(("defect", "model", "rule", "block"), DEFECTS)
def test_a_planted_defect_fails_and_is_placed(llama, saboteur, monkeypatch, defect, model, rule, block):
    saboteur.plant(defect, monkeypatch)
    report = forward(llama, model)
    found, item = new_errors(report)[0]
    assert (report.exit_code, found, f"first in block {block}" in item.detail) == (1, rule, True), item
    assert (float(item.actual) > 1e-5, item.actual in render(report)) == (True, True)
    if defect.startswith("ignore:"):
        assert [each.subject for _, each in new_errors(report)] == [defect.removeprefix("ignore:")]


def test_the_same_models_pass_without_one(llama, saboteur, monkeypatch):
    saboteur.plant("none", monkeypatch)
    models = {model for _, model, *_ in DEFECTS}
    cases, names = [f"forward/{each}" for each in models], [each.partition("/")[0] for each in models]
    report = run(target=llama, suites="forward", cases=cases, architectures=names)
    assert (report.exit_code, len(report.results)) == (0, len(models))


@pytest.mark.slow
@pytest.mark.parametrize(("defect", "model"), [each[:2] for each in DEFECTS])
def test_a_default_run_of_the_architecture_fails(llama, saboteur, monkeypatch, defect, model):
    saboteur.plant(defect, monkeypatch)
    report = run(target=llama, architectures=model.partition("/")[0], cases=f"*/{model}")
    assert (report.exit_code, {result.id: result.status for result in report.results}[f"forward/{model}"]) == (
        1,
        "fail",
    )


def test_a_known_defect_hides_no_other(llama, saboteur, monkeypatch):
    """qwen2vl's loader ignores the epsilon, so its logits are never the reference's."""
    assert [result.status for result in forward(llama, "qwen2vl/plain").results] == ["known"]
    saboteur.plant("attention-scale", monkeypatch)
    assert [rule for rule, _ in new_errors(forward(llama, "qwen2vl/plain"))] == [OUTPUTS]


def test_a_defect_in_the_mtp_block_of_a_zero_main_model(llama, saboteur, monkeypatch):
    saboteur.plant("attention-scale", monkeypatch)
    [(rule, item)] = new_errors(forward(llama, "qwen35/zero-main/mtp-on"))
    assert (rule, item.subject) == (OUTPUTS, "MTP logits")


def test_a_users_file_fails_too(llama, saboteur, monkeypatch, tmp_path):
    # As for a large model, of which nothing is kept.
    monkeypatch.setattr(storage, "_WEIGHTS_KEPT", 0)
    options = {"target": llama, "suites": "forward", "models": Draft.of("llama/plain").write(tmp_path / "own.gguf")}
    assert [result.status for result in run(**options).results] == ["pass"]
    saboteur.plant("rope-base", monkeypatch)
    [(rule, item)] = new_errors(run(**options))
    assert (rule, item.detail) == (OUTPUTS, "the logits differ first in block 0")


def test_a_users_file_with_a_setting_that_its_loader_does_not_read(llama, tmp_path):
    draft = Draft.of("qwen2/yarn").keys({"qwen2.rope.scaling.yarn_beta_fast": f32(4.0)})
    report = run(target=llama, suites="forward", models=draft.write(tmp_path / "own.gguf"))
    assert [rule for rule, _ in new_errors(report)] == [OUTPUTS]


def test_a_slight_departure_is_a_warning(llama):
    """llama.cpp takes the RMS epsilon for the delta rule's 1e-6, which is what the published models have for both."""
    report = run(target=llama, architectures="qwen35", cases="forward/qwen35/plain", baseline="none")
    [result] = report.results
    assert (report.exit_code, subjects(result, Severity.WARNING)) == (
        0,
        {"forward.slight-departure": ["rms-epsilon-in-l2-norm"]},
    )
    assert result.deviations["logits"].nmse < 1e-10


def test_the_error_by_block_is_stored_and_drawn(llama, saboteur, monkeypatch, tmp_path):
    saboteur.plant("router-bias", monkeypatch)
    report = forward(llama, "deepseek2/plain")
    jsonschema.validate(report.to_dict(), json.loads((FOLDER / "report.schema.json").read_bytes()))
    (tmp_path / "report.json").write_text(report.to_json())
    stored = read_report(tmp_path / "report.json")
    errors = stored.results[0].deviations["logits"].blocks
    assert (errors["block 0"] < 1e-10, errors["block 1"] > 1e-4) == (True, True)
    rows = {line.split("</td>")[0].removeprefix("<tr><td>"): line for line in html.render(stored).splitlines()}
    assert ['class="over"' in rows[place] for place in ("block 0", "block 1", "logits")] == [False, True, True]
    assert f"{errors['block 1']:.1e}" in rows["block 1"]
