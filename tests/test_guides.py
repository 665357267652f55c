"""The guides' commands and code work as written."""

import re
import shlex
import subprocess
import sys

import pytest

from docs.generate import ROOT
from tests.support.command import command
from tests.support.drafts import Draft
from tests.support.oracles import fetched

GUIDES = ROOT / "docs" / "guides"


@pytest.mark.slow
@pytest.mark.parametrize("guide", sorted(GUIDES.glob("*.md")), ids=lambda path: path.stem)
def test_commands(guide, llama, tmp_path):
    (tmp_path / "llama.cpp").symlink_to(fetched("b9222"))
    Draft.of("llama/plain").write(tmp_path / "model.gguf")
    lines = re.findall(r"^ *gguf-conformance (.*?)(?: +# exits (\d))?$", guide.read_text("utf-8"), re.M)
    assert len(lines) > 1
    for line, code in lines:
        narrower = ["--arch", "qwen2"] if line.startswith("run --target") else []
        finished = command(*shlex.split(line), *narrower, cwd=tmp_path)
        assert finished.returncode == int(code or 0), (line, finished.stdout, finished.stderr)


@pytest.mark.slow
def test_the_pytest_example(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (GUIDES / "test-save-and-reload.md").read_text("utf-8"), re.S)
    (tmp_path / "test_example.py").write_text(code)
    finished = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert " 2 passed" in finished.stdout
