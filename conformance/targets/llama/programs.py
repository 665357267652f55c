"""Run the programs that come with a llama.cpp build. This runs in the worker, whose log takes their output."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..driver import CannotDo, Crashed, Refused

_SEARCH_PATH = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"


def run_program(library_folder: str, name: str, *arguments: str) -> None:
    """A build keeps its programs beside its libraries; an installation, in `bin`."""
    program = shutil.which(name, path=os.pathsep.join([library_folder, str(Path(library_folder).parent / "bin")]))
    if program is None:
        raise CannotDo(f"this build has no {name}")
    # `cmake --install` strips the run path by which a program finds its libraries.
    searched = os.pathsep.join(filter(None, [library_folder, os.getenv(_SEARCH_PATH)]))
    # Our own input carries the calls to the worker.
    if code := subprocess.call(
        [program, *arguments], stdin=subprocess.DEVNULL, env=os.environ | {_SEARCH_PATH: searched}
    ):
        raise Refused(f"{name} ended with code {code}") if code > 0 else Crashed(code, name)
