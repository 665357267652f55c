import hashlib
import json

import pytest

from gguf_conformance.container import Value, ValueType
from tests.support.command import WITHOUT_LLAMA, command, strict_json
from tests.support.drafts import Draft, text, zeros

ONE_CASE = ("--arch", "gpt2", "--case", "resave/gpt2/plain")


@pytest.fixture
def model(tmp_path):
    return Draft.of("llama/plain").write(tmp_path / "model.gguf")


def test_help_does_not_import_numpy():
    finished = command("--help", prelude="import sys; sys.modules['numpy'] = None")
    assert (finished.returncode, "check" in finished.stdout) == (0, True)


def test_a_bare_run_falls_back_to_the_reference_and_says_so():
    finished = command("run", *ONE_CASE, prelude=WITHOUT_LLAMA)
    assert (finished.returncode, "self-check" in finished.stdout, "not installed" in finished.stdout) == (0, True, True)
    finished = command("run", *ONE_CASE, "--json", "-", prelude=WITHOUT_LLAMA)
    assert (strict_json(finished.stdout)["target"]["name"], "Falling back" in finished.stderr) == ("reference", True)


@pytest.mark.parametrize("option", [["--target", "llama-cpp-python"], ["--strict"], ["--baseline", "known.toml"]])
def test_a_gate_never_falls_back(option, tmp_path):
    (tmp_path / "known.toml").write_text("version = 1")
    finished = command("run", *ONE_CASE, *option, prelude=WITHOUT_LLAMA, cwd=tmp_path)
    assert (finished.returncode, finished.stdout, "not installed" in finished.stderr) == (2, "", True)


def test_the_json_contract(llama):
    finished = command(
        "run", "--arch", "qwen35", "--case", "resave/qwen35/mtp/mtp-on", "--baseline", "none", "--json", "-"
    )
    report = strict_json(finished.stdout)
    assert (finished.returncode, report["schema"], report["command"], report["verdict"]) == (1, 1, "run", "fail")
    assert report["tool"] == {"name": "gguf-conformance", "version": "0.1.0"}
    assert (report["target"]["name"], report["target"]["version"]) == ("llama-cpp-python", "0.3.38")
    assert report["rules"]["keys.array-length"] == {"summary": "A per-layer array has one entry per block."}
    [result] = report["results"]
    assert (result["id"], result["status"]) == ("resave/qwen35/mtp/mtp-on", "fail")
    assert result["findings"][0] == {
        "rule": "keys.array-length",
        "severity": "error",
        "state": "new",
        "label": "mtp-array-length",
        "message": "sized for the 2 main blocks; the model has 3, with 1 MTP block",
        "items": [{"subject": "qwen35.attention.recurrent_layers", "expected": 3, "actual": 2}],
    }


def test_the_rerun_command_of_a_failure_works(llama, tmp_path):
    shown = command("run", "--arch", "bert", "--case", "resave/bert/minimal", "--baseline", "none").stdout
    [rerun] = [line.split()[2:] for line in shown.splitlines() if "rerun:" in line]
    command(*rerun, cwd=tmp_path)
    assert (tmp_path / "out" / "bert" / "minimal" / "saved.gguf").exists()


def test_exit_codes_of_check(model, tmp_path):
    assert command("check", "~/model.gguf", HOME=str(tmp_path), prelude=WITHOUT_LLAMA).returncode == 0
    missing = command("check", tmp_path / "absent.gguf")
    assert (missing.returncode, "absent.gguf does not exist" in missing.stderr) == (2, True)
    model.write_bytes(b"GGUF")
    assert (command("check", model).returncode, command("inspect", model).returncode) == (1, 1)


def test_json_goes_to_a_file_beside_the_text_but_never_over_a_model(model, tmp_path):
    finished = command("diff", model, model, "--json", tmp_path / "report.json")
    assert "21/21 tensors identical" in finished.stdout
    assert strict_json((tmp_path / "report.json").read_text())["results"][0]["id"] == str(model)
    before = model.read_bytes()
    for destination in (model, tmp_path, tmp_path / "absent" / "report.json"):
        assert command("check", model, "--json", destination).returncode == 2
    assert model.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_text_from_a_file_stays_text(model, tmp_path, encoding):
    hostile = "\x1b[2Jé\nPASS \u202e\udcff"
    changes = {
        "general.name": text(hostile),
        hostile: text("x"),
        "llama.rope.freq_base": Value(ValueType.F32, float("nan")),
    }
    other = Draft.read(model).keys(changes).with_tensor(zeros(hostile, (4,))).write(tmp_path / "other.gguf")
    for arguments in (("check", other), ("inspect", other), ("diff", model, other), ("diff", other, model, "-v")):
        shown = command(*arguments, PYTHONIOENCODING=encoding).stdout
        assert "\\x1b[2J" in shown
        assert not set(shown) & set("\x1b\u202e") and "\nPASS" not in shown
    report = strict_json(command("diff", model, other, "--json", "-").stdout)
    assert report["results"][0]["findings"][0]["items"][0]["actual"] == "NaN"
    assert json.dumps(report, ensure_ascii=False).encode()


def test_generate_needs_no_llama_cpp_and_its_manifest_is_true(tmp_path):
    finished = command("generate", tmp_path, "--arch", "qwen35", "--arch", "ber?", prelude=WITHOUT_LLAMA)
    cases = strict_json((tmp_path / "manifest.json").read_text())["cases"]
    assert (finished.returncode, {case["architecture"] for case in cases}) == (0, {"qwen35", "bert"})
    assert {case["path"]: case["sha256"] for case in cases} == {
        path.relative_to(tmp_path).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in tmp_path.rglob("*.gguf")
    }


def test_inspect(model):
    description = strict_json(command("inspect", model, "--json", "-").stdout)
    assert description["keys"]["llama.block_count"] == {"type": "u32", "value": 2}
    assert description["effective_hparams"]["attention.head_count"] == [4, 4]
    assert description["tensors"][1] == {"name": "output_norm.weight", "type": "F32", "shape": [48], "bytes": 192}


def test_lookups():
    assert "resave/qwen35/mtp/mtp-on" in command("list", "cases", "--arch", "qwen35").stdout.split()
    assert command("list", "architectures", "--arch", "bert").stdout.startswith("bert ")
    rules = {rule["id"] for rule in strict_json(command("list", "rules", "--json", "-").stdout)}
    assert {"container.not-gguf", "diff.hparam-lost", "resave.reload", "target.unsupported"} <= rules
    assert "one entry per block" in command("explain", "keys.array-length").stdout
    assert "did you mean keys.type?" in command("explain", "key.types").stderr
