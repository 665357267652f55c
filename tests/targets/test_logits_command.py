"""A program that gives logits: llama-cpp-python's own `Llama` class, and faulty ones."""

import json

import pytest

from docs.generate import ROOT
from gguf_conformance import ConformanceError, run
from tests.support.drafts import Draft
from tests.support.findings import subjects

pytestmark = pytest.mark.slow

EXAMPLE = str(ROOT / "docs" / "examples" / "llama-class" / "llama-class.toml")
PLAIN = {"cases": "*/llama/plain*", "architectures": "llama"}
ROW = 4 * len(Draft.of("llama/plain").metadata["tokenizer.ggml.tokens"].data)


def target(folder, program, header="", others=""):
    command = json.dumps([*program, "{model}", "{tokens}", "{out}"])
    (folder / "target.toml").write_text(f"{header}\n[commands]\nlogits = {command}\n{others}")
    return str(folder / "target.toml")


def variant(folder, fault, header=""):
    return target(folder, ["{python}", "-m", "tests.support.logits", fault], header)


def shell(folder, script, others=""):
    return target(folder, ["sh", "-c", script, "sh"], others=others)


def outcomes(report):
    return {result.id: subjects(result) or result.status for result in report.results}


@pytest.fixture(scope="module")
def base(llama, tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "base.json"
    path.write_text(run(target=llama, suites=["load", "forward"], **PLAIN).to_json())
    return path


def test_one_command_brings_forward_and_outputs_against_a_builds_report(base):
    made = run(target=EXAMPLE, against=base, **PLAIN)
    assert (outcomes(made), made.notes) == ({"load/llama/plain": "pass", "forward/llama/plain": "pass"}, ())
    found = made.results[1].deviations["logits"]
    assert (0 < found.nmse < 1e-5, found.tolerance) == (True, 1e-4)


def test_a_wrong_rope_base_fails_both(base, tmp_path):
    assert outcomes(run(target=variant(tmp_path, "rope-base"), against=base, **PLAIN)) == {
        "load/llama/plain": {"outputs.moved": ["outputs"]},
        "forward/llama/plain": {"forward.outputs": ["logits"]},
    }


def test_a_program_in_f32_may_ask_to_be_held_to_that(llama, tmp_path):
    [result] = run(target=variant(tmp_path, "exact", "tolerance = 0"), suites="forward", **PLAIN).results
    found = result.deviations["logits"]
    assert (result.status, found.nmse < 1e-11, found.tolerance) == ("pass", True, 1e-6)


def test_the_last_row_alone_is_named(llama, tmp_path):
    [result] = run(target=variant(tmp_path, "last-row"), suites="forward", **PLAIN).results
    assert f"writes {ROW} bytes, as for one row; 32 rows of {ROW // 4} float32" in result.findings[0].message


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("true", "writes no file at {out}"),
        ('mkfifo "$3"', "writes no file at {out}"),
        (': > "$3"', "writes 0 bytes; 32 rows"),
        (f'head -c {64 * ROW} /dev/zero > "$3"', "as for float64"),
        ("echo no such tensor; exit 1", "fails when computing the logits: no such tensor"),
        ("kill -SEGV $$", "crashes when computing the logits: SIGSEGV"),
        ("exec sleep 600", "hangs when computing the logits"),
    ],
)
def test_a_command_that_gives_no_logits_fails(tmp_path, script, words):
    made = run(target=shell(tmp_path, script), timeout=1 if "sleep" in script else 60, **PLAIN)
    assert list(outcomes(made).values()) == [{"load.run": ["logits"]}, {"forward.run": ["logits"]}]
    assert all(words in result.findings[0].message for result in made.results)


@pytest.mark.parametrize("byte", ["\\000", "\\377"])
def test_zeros_and_nan_fail(tmp_path, byte):
    made = run(target=shell(tmp_path, f"head -c {32 * ROW} /dev/zero | tr '\\000' '{byte}' > \"$3\""), **PLAIN)
    assert list(outcomes(made).values()) == [{"load.outputs": ["logits"]}, {"forward.outputs": ["logits"]}]


def test_what_a_command_declines_does_not_pass(tmp_path):
    made = run(target=shell(tmp_path, "echo not this one; exit 77"), **PLAIN)
    assert (made.exit_code, {(each.status, each.reason) for each in made.results}) == (
        2,
        {("unsupported", "not this one")},
    )


@pytest.mark.parametrize("model", ["bert/plain", "t5/plain", "eagle3/plain", "qwen35/zero-main/mtp-on"])
def test_what_a_command_cannot_be_asked_for_does_not_pass(tmp_path, model):
    made = run(target=shell(tmp_path, "exit 3"), cases=f"*/{model}", architectures=model.partition("/")[0])
    assert (made.exit_code, set(outcomes(made).values())) == (2, {"unsupported"})


def test_mtp_logits_are_noted_as_not_run(llama):
    [result] = run(target=EXAMPLE, cases="load/qwen35/mtp/mtp-on", architectures="qwen35").results
    notes = {item.subject for each in result.findings if each.rule == "runtime.not-run" for item in each.items}
    assert (result.status, list(result.outputs.sketches), "MTP logits" in notes) == ("pass", ["logits"], True)


def test_the_run_command_still_runs_what_gives_no_logits(tmp_path):
    given = shell(tmp_path, "exit 3", "load = ['true', '{model}']\nrun = ['false', '{model}']")
    assert subjects(run(target=given, cases="load/bert/plain", architectures="bert")) == {"load.run": ["embeddings"]}


def test_a_users_own_model(llama, tmp_path):
    model = Draft.of("qwen3moe/plain").write(tmp_path / "my model.gguf")
    assert outcomes(run(target=EXAMPLE, suites="forward", models=model)) == {"forward/qwen3moe/my model.gguf": "pass"}


@pytest.mark.parametrize("value", ["'1e-4'", "true", "-1e-4", "1", "nan"])
def test_a_tolerance_is_an_nmse(tmp_path, value):
    with pytest.raises(ConformanceError, match="tolerance must be an NMSE"):
        run(target=target(tmp_path, ["true"], f"tolerance = {value}"))


def test_a_command_has_no_device():
    with pytest.raises(ConformanceError, match="--device is for"):
        run(target=EXAMPLE, device="CPU")
