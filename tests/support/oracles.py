import os
import re
from pathlib import Path

import pytest

from gguf_conformance.targets.discovery import find_target, installed_package
from gguf_conformance.targets.llama.header import FUNCTIONS, write_bindings
from gguf_conformance.targets.worker import DriverWorker
from tests.support.oracle_driver import FUNCTIONS as ORACLE_FUNCTIONS


def missing_oracle(reason):
    """A skip on a developer's machine; in CI, a failure."""
    (pytest.fail if os.getenv("CI") else pytest.skip)(reason)


def fetched(relative):
    """A path under the folder that `make oracles` fills."""
    path = Path(__file__).parents[2] / ".cache" / relative
    if not path.exists():
        missing_oracle(f"{path} is missing; run `make oracles`")
    return path


def start_oracle(folder, llama=None):
    """A worker that runs `OracleDriver`."""
    llama, bindings = llama or find_target("llama-cpp-python", folder), folder / "oracle_bindings.py"
    write_bindings(installed_package()[0] / "include", bindings, re.compile(f"{FUNCTIONS.pattern}|{ORACLE_FUNCTIONS}"))
    return DriverWorker("tests.support.oracle_driver:OracleDriver", (str(bindings), llama.arguments[1]))
