"""The guides' commands and code work as written."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from docs.generate import ROOT
from tests.support.checkpoints import tiny
from tests.support.command import command
from tests.support.drafts import Draft
from tests.support.oracles import fetched

GUIDES = ROOT / "docs" / "guides"
LADDER = GUIDES / "publish-a-ladder.md"


def follow(guide, folder):
    """Returns how the last command ended."""
    lines = re.findall(r"^ *gguf-conformance (.*?)(?: +# exits (\d))?$", guide.read_text("utf-8"), re.M)
    assert len(lines) > 1
    for line, code in lines:
        narrower = ["--arch", "qwen2"] if line.startswith("run --target") else []
        finished = command(*shlex.split(line), *narrower, cwd=folder)
        assert finished.returncode == int(code or 0), (line, finished.stdout, finished.stderr)
    return finished


@pytest.mark.slow
@pytest.mark.parametrize("guide", sorted(set(GUIDES.glob("*.md")) - {LADDER}), ids=lambda path: path.stem)
def test_commands(guide, llama, tmp_path):
    (tmp_path / "llama.cpp").symlink_to(fetched("b9222"))
    Draft.of("llama/plain").write(tmp_path / "model.gguf")
    follow(guide, tmp_path)


@pytest.mark.slow
def test_from_a_checkpoint_to_a_certified_ladder(llama, tmp_path):
    tiny("llama/bf16", tmp_path).rename(tmp_path / "checkpoint")
    (tmp_path / "quants").mkdir()
    last = follow(LADDER, tmp_path)

    predicate = json.loads((tmp_path / "certificate.json").read_text("utf-8"))["predicate"]
    assert (predicate["result"], len(predicate["models"])) == ("pass", 3)
    rows = re.findall(
        r"^\| `Model-(\w+)\.gguf` \|.*?\|.*?\| ([\d.]+) \|", (tmp_path / "report.md").read_text("utf-8"), re.M
    )
    assert [name for name, _ in rows] == ["BF16", "Q8_0", "Q4_0"]
    assert 0 == float(rows[0][1]) <= float(rows[1][1]) < float(rows[2][1])
    assert (tmp_path / "report.html").read_text("utf-8").count("<circle") == 2
    assert (last.stdout.count("ladder.hparam"), re.findall(r"FAIL \S*?(\w+)\.gguf", last.stdout)) == (1, ["Q5_0"])


@pytest.mark.slow
def test_the_pytest_example(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (GUIDES / "test-save-and-reload.md").read_text("utf-8"), re.S)
    (tmp_path / "test_example.py").write_text(code)
    finished = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert " 2 passed" in finished.stdout
