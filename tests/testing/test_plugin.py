import subprocess
import sys

import pytest
from hypothesis import given, settings

from gguf_conformance.testing import TinyModel, assert_conforms, assert_same_model
from gguf_conformance.testing.strategies import models


def pytest_on(folder, source, *options):
    (folder / "test_mine.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:hypothesispytest", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_fixture_takes_the_marker_and_the_option(tmp_path):
    source = """
import pytest
from gguf_conformance.testing import assert_conforms

@pytest.mark.gguf_cases(architectures="qwen3*", variants=["plain", "zero-main"])
def test_it(gguf_case):
    assert_conforms(gguf_case.path)
"""
    output = pytest_on(tmp_path, source, "--gguf-arch", "qwen35").stdout
    assert "test_it[qwen35/zero-main] PASSED" in output
    assert " 2 passed" in output


def test_unused_it_imports_nothing_heavy(tmp_path):
    source = """
import sys

def test_it():
    assert "gguf_conformance.testing.plugin" in sys.modules
    assert not {"numpy", "typer", "gguf_conformance.architectures"} & sys.modules.keys()
"""
    assert " 1 passed" in pytest_on(tmp_path, source).stdout


def test_assertions_name_the_fault(tmp_path):
    a, b = (TinyModel("llama", "plain", seed).write(tmp_path / f"{seed}.gguf") for seed in (0, 1))
    with pytest.raises(AssertionError, match=r"diff\.tensor"):
        assert_same_model(a, b)
    b.write_bytes(a.read_bytes()[:-100])
    with pytest.raises(AssertionError, match="truncated"):
        assert_conforms(b)


@settings(max_examples=20)
@given(models(["llama", "qwen35", "mamba2"]))
def test_a_drawn_model_is_valid_and_its_layout_means_nothing(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("drawn")
    assert_conforms(model.write(folder / "drawn.gguf"))
    usual = TinyModel(model.architecture, model.variant, model.seed).write(folder / "usual.gguf")
    assert_same_model(usual, folder / "drawn.gguf")
