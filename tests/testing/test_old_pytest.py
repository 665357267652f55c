import subprocess
import sys

AS_IN_PYTEST_6 = """
import pytest
del pytest.Config, pytest.FixtureRequest, pytest.Metafunc, pytest.Parser
import gguf_conformance.testing.plugin
"""


def test_the_plugin_loads_without_the_classes_that_pytest_6_lacks():
    finished = subprocess.run([sys.executable, "-c", AS_IN_PYTEST_6], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
