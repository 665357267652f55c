"""`generate --logits` gives a corpus that a program can use without our runner."""

import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest

from docs.generate import ROOT
from gguf_conformance import ConformanceError, generate
from gguf_conformance.reference.forward import compute
from tests.support.command import command

SCRIPT = ROOT / "docs" / "examples" / "llama-class" / "logits.py"


def cases_in(folder):
    return {case["id"]: case for case in json.loads((folder / "manifest.json").read_bytes())["cases"]}


def error_of(program, folder, case):
    """On the last sequence, as a user would work it out."""
    expected = case["expected"]
    tokens = (folder / expected["tokens"]).read_text().splitlines()[-1]
    subprocess.run([sys.executable, *program, folder / case["path"], tokens, folder / "out"], check=True)
    wanted = np.fromfile(folder / expected["path"], "<f4").reshape(expected["shape"])[-1].ravel()
    return np.square(np.fromfile(folder / "out", "<f4") - wanted).sum() / np.square(wanted).sum()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    globs = ("qwen3moe", "bert", "t5", "qwen35")
    assert command("generate", folder, "--logits", *(f"--arch={each}" for each in globs)).returncode == 0
    return folder


def test_another_program_gives_the_logits_and_a_faulty_one_does_not(llama, corpus):
    case, faulty = cases_in(corpus)["qwen3moe/plain"], ["-m", "tests.support.logits"]
    assert error_of([*faulty, "exact"], corpus, case) < case["expected"]["tolerance"] == 1e-6
    assert error_of([SCRIPT], corpus, case) < case["expected"]["rounded"]["tolerance"] == 1e-4
    assert error_of([*faulty, "rope-base"], corpus, case) > 1e-3


def test_the_manifest_describes_every_file(corpus):
    named = {"manifest.json"}
    for case in cases_in(corpus).values():
        assert ("expected" in case) != ("no_expected" in case)
        for described in filter(None, (case, case.get("expected"))):
            assert hashlib.sha256((corpus / described["path"]).read_bytes()).hexdigest() == described["sha256"]
            named |= {described["path"], described.get("tokens", "manifest.json")}
        if expected := case.get("expected"):
            tokens = np.loadtxt(corpus / expected["tokens"], int, delimiter=",")
            assert list(tokens.shape) == expected["shape"][:2]
            assert (corpus / expected["path"]).stat().st_size == 4 * np.prod(expected["shape"])
    assert {path.relative_to(corpus).as_posix() for path in corpus.rglob("*.*") if path.is_file()} == named


def test_what_has_no_logits_says_so(corpus):
    cases = cases_in(corpus)
    assert cases["bert/plain"]["expected"]["path"] == "bert/plain.embeddings.f32"
    assert "encoder" in cases["t5/plain"]["no_expected"]
    assert cases["qwen35/zero-main"]["no_expected"] == "the file has no main blocks"


def test_a_model_is_changed_only_where_its_outputs_would_be_undefined(corpus, tmp_path):
    generate(tmp_path, architectures="bert")
    usual, cases = cases_in(tmp_path), cases_in(corpus)
    changed = [name for name, case in usual.items() if case["sha256"] != cases[name]["sha256"]]
    assert ("bert/all-keys" in changed, "bert/plain" in changed) == (True, False)
    assert not any("expected" in case or "no_expected" in case for case in usual.values())


def test_an_architecture_without_a_reference_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(compute, "definition_of", lambda architecture: None)
    generate(tmp_path, architectures="gpt2", logits=True)
    assert cases_in(tmp_path)["gpt2/plain"]["no_expected"] == compute.NO_PASS
    assert not list(tmp_path.rglob("*.f32"))


def test_other_weights_have_their_own_logits(llama, corpus, tmp_path):
    generate(tmp_path, architectures="qwen3moe", seed=1, logits=True)
    usual, other = (cases_in(folder)["qwen3moe/plain"]["expected"] for folder in (corpus, tmp_path))
    assert usual["sha256"] != other["sha256"]
    assert error_of(["-m", "tests.support.logits", "exact"], tmp_path, cases_in(tmp_path)["qwen3moe/plain"]) < 1e-6


def test_only_models_have_logits(tmp_path):
    with pytest.raises(ConformanceError, match="--logits is for tiny models"):
        generate(tmp_path / "out", kind="faults", logits=True)
    assert not (tmp_path / "out").exists()
