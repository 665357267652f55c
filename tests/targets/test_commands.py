"""Programs as targets, and the reject suite."""

import json
import os
import time
from pathlib import Path

import pytest

from gguf_conformance import ConformanceError, run
from tests.support.drafts import Draft
from tests.support.findings import subjects

EMPTY, PLAIN = "reject/llama/empty", "reject/llama/plain"


def target(folder, script, header=""):
    (folder / "target.toml").write_text(
        f"{header}\n[commands]\nload = {json.dumps(['sh', '-c', script, 'sh', '{model}'])}"
    )
    return str(folder / "target.toml")


@pytest.mark.parametrize(
    ("script", "header", "on_empty", "on_plain"),
    [
        ('test -s "$1"', "", [], []),
        ("exit 0", "", ["reject.accepted"], []),
        ("exit 1", "", [], ["reject.refused"]),
        ("exit 2", "", ["reject.crashed"], ["reject.crashed"]),
        ("exit 2", "refusal_codes = [2]", [], ["reject.refused"]),
        ("kill -SEGV $$", "", ["reject.crashed"], ["reject.crashed"]),
    ],
)
def test_what_counts_as_a_refusal(tmp_path, script, header, on_empty, on_plain):
    results = run(target=target(tmp_path, script, header), cases=[EMPTY, PLAIN]).results
    assert [list(subjects(result)) for result in results] == [on_empty, on_plain]


def test_a_hang_fails_and_leaves_no_process(tmp_path):
    made = run(target=target(tmp_path, f"echo $$ > {tmp_path}/pid; exec sleep 600"), cases=EMPTY, timeout=1)
    assert "hangs" in made.results[0].findings[0].message
    state = Path(f"/proc/{(tmp_path / 'pid').read_text().strip()}/stat")
    time.sleep(0.2)
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_a_target_that_supports_nothing_does_not_pass(tmp_path):
    assert run(target=target(tmp_path, "exit 77"), cases=[EMPTY, PLAIN]).exit_code == 2


def test_a_path_reaches_the_program_as_it_is(tmp_path):
    model = Draft.of("llama/plain").write(tmp_path / "$(touch x); {out} 'é'.gguf")
    made = run(target=target(tmp_path, f'printf %s "$1" > {tmp_path}/given'), models=model)
    assert ([result.status for result in made.results], (tmp_path / "given").read_text()) == (
        ["pass"],
        os.fspath(model),
    )


def test_the_profile_decides_what_must_be_refused(tmp_path):
    def accepted(profile):
        made = run(target=target(tmp_path, "exit 0", f'profile = "{profile}"'), cases="reject/*/[gt]*")
        return {name for name in subjects(made)["reject.accepted"] if name.startswith(("tensor-", "gap"))}

    assert accepted("spec") == {"tensor-twice"}
    assert accepted("llama.cpp") == {"tensor-twice", "tensor-missing", "tensor-shape", "gap"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", r"needs a \[commands\]"),
        ("[commands]\nload = 'cat {model}'", "list of arguments"),
        ("[commands]\nload = ['cat']", "lacks {model}"),
        ("[commands]\nload = ['cat', '{model}', '{file}']", "unknown {file}"),
        ("[commands]\nsave = ['cat', '{model}']", "unknown field 'save'"),
        ("[commands]\nload = ['./absent', '{model}']", "not a program"),
        ("protocol = 2", "protocol 2"),
    ],
)
def test_bad_target_files(tmp_path, content, words):
    (tmp_path / "target.toml").write_text(content)
    with pytest.raises(ConformanceError, match=words):
        run(target=str(tmp_path / "target.toml"))


def test_the_reference_gets_the_whole_corpus_right():
    assert {result.status for result in run(target="reference", suites="reject").results} == {"pass"}


def test_gguf_py():
    made = run(target="gguf-py", cases=["*/llama/plain*", "reject/*"])
    assert {result.id.partition("/")[0] for result in made.results} == {"load", "resave", "reject"}
    assert subjects(made) == {"reject.accepted": ["spec-name-of-65-bytes", "spec-overlap"]}
