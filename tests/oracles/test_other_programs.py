"""Ollama as a target, the workflows under actionlint, and the package once installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from docs.generate import ROOT
from gguf_conformance import check, run
from tests.support.checkpoints import real_checkpoint
from tests.support.findings import subjects
from tests.support.oracles import fetched

pytestmark = pytest.mark.slow

OLLAMA = str(ROOT / "docs" / "examples" / "ollama" / "ollama.toml")


@pytest.fixture
def tools(monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(fetched("tools/bin")), os.environ["PATH"]]))


def test_ollama_accepts_shards_and_cannot_run_them(tools):
    whole, shards = run(target=OLLAMA, cases=["load/llama/plain", "split/llama/plain/shards"]).results
    assert (whole.status, subjects(shards)) == ("pass", {"split.load": ["logits"]})


def test_ollama_is_judged_as_a_converter(tools):
    forms = ("base", "rope-parameters", "missing-head")
    report = run(target=OLLAMA, suites="convert", cases=[f"convert/llama/{form}" for form in forms])
    assert [(result.status, subjects(result)) for result in report.results] == [
        ("pass", {}),
        ("fail", {"source.hparam": ["llama.rope.freq_base"]}),
        ("fail", {"convert.accepted": ["missing-head"]}),
    ]


def test_ollama_gives_smollm2_the_wrong_pre_tokenizer(tools, tmp_path):
    source, out = real_checkpoint("smollm2"), tmp_path / "imported.gguf"
    subprocess.run([sys.executable, Path(OLLAMA).with_name("adapter.py"), "convert", source, out], check=True)
    found = subjects(check(out, source=source))
    assert found.keys() == {"source.pre-tokenizer", "source.token-ids"}
    assert found["source.pre-tokenizer"] == ["tokenizer.ggml.pre"]


def test_the_workflow_and_the_action_pass_actionlint(tools, tmp_path):
    """actionlint reads an action's inputs and not its steps, so those are checked as a workflow's."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
    (tmp_path / "action.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"job": job}})
    )
    for workflow in (ROOT / ".github" / "workflows" / "ci.yml", tmp_path / "action.yml"):
        finished = subprocess.run(["actionlint", workflow], cwd=ROOT, capture_output=True, text=True)
        assert (finished.returncode, finished.stdout) == (0, "")


def test_the_wheel_has_all_that_it_needs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "out"))
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run(pip, check=True, capture_output=True)
    for folder in ("conformance", "fixtures", "generators", "reports"):
        installed = site / "gguf_conformance" / ("" if folder == "conformance" else folder)
        files = [path.relative_to(source / folder) for path in (source / folder).rglob("*.*")]
        assert [path for path in files if not (installed / path).exists()] == []
    command = [sys.executable, "-m", "gguf_conformance", "run", "--case", "resave/bert/plain", "--html", "page.html"]
    finished = subprocess.run(command, cwd=site, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
