"""SARIF, held to what GitHub's code scanning takes."""

from dataclasses import replace

import pytest

from gguf_conformance.reports import Severity, sarif
from tests.support.command import strict_json
from tests.support.made_up_reports import CRASH, case, earlier, finding, mended, report_of, with_a_dropped_key

WARNING = finding("diff.metadata", "general.name", severity=Severity.WARNING)


def alerts(results, **options):
    return strict_json(sarif.render(report_of(results, **options)))["runs"][0]["results"]


def place(alert):
    uri = alert["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    return alert["ruleId"], uri, alert["partialFingerprints"]["primaryLocationLineHash"]


def test_a_passing_run_opens_no_alerts():
    results = [*mended(), case("resave/a/v", WARNING)]
    assert (report_of(results, against="base.json").exit_code, alerts(results, against="base.json")) == (0, [])
    strictly = alerts(results, against="base.json", strict=True)
    assert [each["ruleId"] for each in strictly] == ["resave.outputs", "diff.metadata"]


def test_a_cause_is_one_alert_whichever_cases_show_it():
    results = with_a_dropped_key(mended())
    [whole], [part] = (alerts(each, against="base.json") for each in (results, results[101:]))
    assert place(whole) == place(part)
    assert "rope.freq_base" in whole["message"]["text"]


def test_a_model_has_an_alert_for_each_finding_that_is_not_waived():
    found = alerts([case("m.gguf", WARNING, CRASH, replace(CRASH, message="again"), earlier(CRASH))], command="check")
    assert ([each["level"] for each in found], len(set(map(place, found)))) == (["error", "error", "warning"], 3)


@pytest.mark.parametrize(
    ("name", "uri"),
    [
        ("models/a b.gguf", "models/a%20b.gguf"),
        ("{cwd}/models/m.gguf", "models/m.gguf"),
        ("/srv/m.gguf", "srv/m.gguf"),
        ("../../m.gguf", "m.gguf"),
        ("c:m.gguf", "c%3Am.gguf"),
        ("HTTPS://example.org:8080/m.gguf?download=1", "HTTPS/example.org%3A8080/m.gguf"),
        ("hf://org/repo@main/m.gguf", "hf/org/repo%40main/m.gguf"),
        ("ollama:gemma:2b", "ollama/gemma%3A2b"),
    ],
)
def test_every_uri_is_relative(name, uri, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [alert] = alerts([case(name.format(cwd=tmp_path.resolve()), CRASH)], command="check")
    assert place(alert)[1] == uri


def test_errors_are_kept_when_there_are_too_many_alerts():
    results = [*(case(f"{n}.gguf", WARNING) for n in range(5000)), case("last.gguf", CRASH)]
    [run] = strict_json(sarif.render(report_of(results, command="check")))["runs"]
    assert (len(run["results"]), run["results"][0]["level"]) == (5000, "error")
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"] == "1 more result left out"
