"""A converter under test: llama.cpp's script, any command, or our own."""

import os
import shlex
import shutil
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.reports import TargetInfo

from ..errors import ConformanceError
from ..reference.convert.conversion import plan_conversion
from ..reference.convert.write import write_conversion
from ..version import VERSION
from .command_file import read_command_file
from .commands import fill
from .names import REFERENCE
from .worker import DriverWorker, Failure

SCRIPT = "convert_hf_to_gguf.py"
_SOURCE, _OUT = "{source}", "{out}"


@dataclass(frozen=True)
class Outcome:
    # Negative for a signal; None if the time ran out.
    exit_code: int | None
    output: str = ""

    @property
    def has_failed(self) -> bool:
        """Whether it said so by its exit code, as it does when it refuses."""
        return self.exit_code is not None and self.exit_code > 0

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2][:300]


@dataclass(frozen=True)
class Converter:
    info: TargetInfo
    # Empty for the reference.
    command: tuple[str, ...] = ()

    def convert(self, source: Path, out: Path, timeout: float) -> Outcome:
        if not self.command:
            try:
                write_conversion(plan_conversion(source), out, "F32")
            except ConformanceError as error:
                return Outcome(2, str(error))
            return Outcome(0)
        words = fill(self.command, {"source": str(source), "out": str(out)})
        # Through a worker, so that whatever the converter starts is stopped with it.
        with closing(DriverWorker(f"{__package__}.commands:ProgramDriver", ())) as worker:
            answer = worker.ask("run", words, timeout=timeout)
        if not isinstance(answer, Failure):
            outcome = Outcome(*answer)
        else:
            outcome = Outcome(None if answer.kind == "timeout" else -1, answer.message)
        # For `--keep`.
        (out.parent / "converter.log").write_text(outcome.output, "utf-8")
        return outcome


def find_converter(given: str) -> Converter:
    if given == REFERENCE:
        return Converter(TargetInfo(name=REFERENCE, version=VERSION, self_check=True, given=given))
    if _SOURCE in given and _OUT in given:
        try:
            words = [os.path.expanduser(word) for word in shlex.split(given)]
        except ValueError as error:
            raise ConformanceError(f"cannot read the converter's command: {error}") from None
        if shutil.which(words[0]) is None:
            raise ConformanceError(f"the converter {words[0]} is not a program")
        return Converter(TargetInfo(name=Path(words[0]).name, version="unknown", given=given), tuple(words))
    path = Path(os.path.expanduser(given)).absolute()
    if path.suffix.lower() == ".toml":
        described = read_command_file(path)
        if "convert" not in described.commands:
            raise ConformanceError(f"{given} has no convert command")
        return Converter(described.info, tuple(described.commands["convert"]))
    # A build folder lies within its checkout.
    candidates = [folder / SCRIPT for folder in (path, *path.parents[:2])] if path.is_dir() else [path]
    script = next((each for each in candidates if each.is_file() and each.suffix == ".py"), None)
    if script is None:
        raise ConformanceError(
            f"no converter at '{given}'; give a llama.cpp checkout, its {SCRIPT}, {REFERENCE}, "
            f"or a command with {_SOURCE} and {_OUT} in it"
        )
    command = (sys.executable, str(script), _SOURCE, "--outfile", _OUT, "--outtype", "f32")
    return Converter(TargetInfo(name=script.name, version="unknown", given=given), command)
