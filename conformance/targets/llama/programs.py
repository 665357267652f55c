"""Run the programs that come with a llama.cpp build. This runs in the worker, whose log takes their output."""

import os
import shutil
import subprocess
from pathlib import Path

from ..driver import CannotDo, Crashed, Refused


def run_program(library_folder: str, name: str, *arguments: str) -> None:
    """A build keeps its programs beside its libraries; an installation, in `bin`."""
    program = shutil.which(name, path=os.pathsep.join([library_folder, str(Path(library_folder).parent / "bin")]))
    if program is None:
        raise CannotDo(f"this build has no {name}")
    # Our own input carries the calls to the worker.
    if code := subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, check=False).returncode:
        raise Refused(f"{name} ended with code {code}") if code > 0 else Crashed(code, name)
