import shlex
import sys

import pytest

from gguf_conformance import ConformanceError, check, run
from gguf_conformance.reports.text import render
from tests.support.checkpoints import converted, tiny
from tests.support.drafts import Draft, text, zeros
from tests.support.findings import subjects, warnings


def with_converter(program, case_id="llama/base", **options):
    converter = shlex.join(
        [sys.executable, "-c", f"import os, shutil, sys; out = sys.argv[2]\n{program}", "{source}", "{out}"]
    )
    return run(converter=converter, cases=f"convert/{case_id}", **options)


@pytest.mark.parametrize(
    ("program", "case_id", "rule"),
    [
        ("sys.exit(1)", "llama/base", "convert.failed"),
        ("pass", "llama/base", "convert.failed"),
        ("os.kill(os.getpid(), 9)", "llama/gptq", "convert.failed"),
        ("pass", "llama/missing-head", "convert.accepted"),
    ],
)
def test_a_misbehaving_converter_fails(program, case_id, rule):
    report = with_converter(program, case_id)
    assert (report.exit_code, list(subjects(report))) == (1, [rule])


def test_a_converter_that_hangs():
    assert list(subjects(with_converter("import time; time.sleep(60)", timeout=0.2))) == ["convert.failed"]


def test_a_refusal_that_leaves_a_file():
    report = with_converter("open(out, 'w'); sys.exit(1)", "llama/gptq")
    assert (report.exit_code, list(warnings(report))) == (0, ["convert.partial-output"])


def test_the_output_is_judged_against_the_source(tmp_path):
    program = f"shutil.copy({str(converted(tiny('llama/base', tmp_path)))!r}, out)"
    assert with_converter(program).exit_code == 0
    [result] = with_converter(program, "llama/linear-rope", keep=tmp_path / "kept").results
    assert subjects(result) == {"source.hparam": ["llama.rope.scaling.factor"]}
    assert (tmp_path / "kept/convert/llama/linear-rope/checkpoint/config.json").exists()


def test_the_script_is_found_from_a_build_folder(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "convert_hf_to_gguf.py").write_text("raise SystemExit('BPE pre-tokenizer was not recognized')")
    report = run(suites="convert", target=str(tmp_path / "build"), cases="convert/gpt2/base")
    assert (report.exit_code, report.results[0].status) == (2, "unsupported")


def test_it_runs_beside_other_suites():
    options = {"target": "reference", "suites": ["convert", "load"], "architectures": ["gpt2", "neo-bert"]}
    report = run(**options, cases=["*/base", "*/plain"], converter="false {source} {out}")
    assert [(result.id, result.status) for result in report.results] == [
        ("convert/gpt2/base", "fail"),
        ("load/gpt2/plain", "pass"),
        ("load/neo-bert/plain", "pass"),
    ]
    assert (report.target.name, report.converter.name) == ("reference", "false")
    assert "rerun: gguf-conformance run --converter 'false {source} {out}' --case convert/gpt2/base" in render(report)
    assert run(**options).exit_code == 0


def test_it_says_what_check_says_was_not_run(tmp_path):
    source = tiny("llama/llama3", tmp_path)
    path = Draft.read(converted(source)).keys({"tokenizer.ggml.pre": text("acme-9")}).write(tmp_path / "made.gguf")
    [result] = with_converter(f"shutil.copy({str(path)!r}, out)", "llama/llama3").results
    assert "source.token-ids" in result.blocked
    assert result.blocked == check(path, source=source).results[0].blocked


def test_the_outputs_data_and_template_are_judged(tmp_path):
    draft = Draft.read(converted(tiny("llama/base", tmp_path)))
    draft = draft.with_tensor(zeros("output.weight", draft.tensors["output.weight"].shape))
    path = draft.keys({"tokenizer.chat_template": text("{{ unclosed")}).write(tmp_path / "a.gguf")
    report = with_converter(f"shutil.copy({str(path)!r}, out)")
    assert ("values.zero-matrix" in subjects(report), "chat.syntax" in warnings(report)) == (True, True)


def test_shards_divide_the_cases():
    parts = [run(converter="reference", architectures="gpt2", shard=f"{number}/2").results for number in (1, 2)]
    assert [[result.id.rpartition("/")[2] for result in part] for part in parts] == [
        ["base", "no-prefix"],
        ["mask-buffers"],
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"suites": "convert"}, "--converter"),
        ({"converter": "no-such-program {source} {out}"}, "not a program"),
        ({"converter": "reference", "suites": "load"}, "add --suite convert"),
        ({"converter": "reference", "cases": "convert/gpt2/base", "tokenizer": "absent"}, "has no tokenizer.json"),
        ({"converter": "reference", "architectures": "wavtokenizer-dec"}, "no checkpoint"),
    ],
)
def test_unusable_arguments(options, cause):
    with pytest.raises(ConformanceError, match=cause):
        run(**options)
