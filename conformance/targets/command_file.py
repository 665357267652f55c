"""Read a target's TOML file."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gguf_conformance.reports import TargetInfo

from ..errors import ConformanceError
from ..toml_file import allow_only, read_toml, text
from .commands import OPERATIONS, OPTIONS, PLACEHOLDER, UNSUPPORTED_CODE, fill
from .driver import ROUNDED_TOLERANCE

FORMAT_VERSION = 1
_FIELDS = ("protocol", "name", "version", "profile", "refusal_codes", "tolerance", "commands")
_PROFILES = ("llama.cpp", "spec")


@dataclass(frozen=True)
class CommandFile:
    info: TargetInfo
    commands: dict[str, list[str]]
    refusal_codes: list[int]
    profile: str
    tolerance: float


def read_command_file(path: Path) -> CommandFile:
    try:
        return _parse(read_toml(path), path)
    except OSError as error:
        raise ConformanceError(f"cannot read the target {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{path} is not a valid target: {error}") from None


def _parse(document: dict[str, Any], path: Path) -> CommandFile:
    allow_only(document, _FIELDS, "the top level")
    if document.get("protocol", FORMAT_VERSION) != FORMAT_VERSION:
        raise ValueError(f"it has protocol {document['protocol']!r}, and this release reads {FORMAT_VERSION}")
    if (profile := document.get("profile", "spec")) not in _PROFILES:
        raise ValueError(f"profile must be {' or '.join(_PROFILES)}")
    codes = document.get("refusal_codes", [1])
    if not isinstance(codes, list) or not all(
        type(code) is int and 0 < code < 256 and code != UNSUPPORTED_CODE for code in codes
    ):
        raise ValueError(f"refusal_codes must list exit codes from 1 to 255, other than {UNSUPPORTED_CODE}")
    tolerance = document.get("tolerance", ROUNDED_TOLERANCE)
    if type(tolerance) not in (int, float) or not 0 <= tolerance < 1:
        raise ValueError("tolerance must be an NMSE from 0 to below 1, such as 1e-4")
    if not isinstance(commands := document.get("commands"), dict) or not commands:
        raise ValueError("it needs a [commands] table")
    allow_only(commands, tuple(OPERATIONS), "[commands]")
    name = text(document, "name", "the top level") if "name" in document else path.stem
    info = TargetInfo(name=name, version=str(document.get("version", "unknown")), given=str(path))
    folder = path.absolute().parent
    resolved = {each: _command(each, words, folder) for each, words in commands.items()}
    return CommandFile(info, resolved, codes, profile, tolerance)


def _command(operation: str, words: object, folder: Path) -> list[str]:
    if not isinstance(words, list) or not words or not all(isinstance(word, str) for word in words):
        raise ValueError(f'{operation} must be a list of arguments, as in ["program", "{{model}}"]; no shell splits it')
    fixed = {"here": str(folder), "python": sys.executable}
    used, wanted = (
        {name for word in words for name in PLACEHOLDER.findall(word)} - set(fixed),
        set(OPERATIONS[operation]),
    )
    if used != wanted:
        problem = f"has an unknown {{{min(used - wanted)}}}" if used - wanted else f"lacks {{{min(wanted - used)}}}"
        raise ValueError(
            f"{operation} {problem}; it takes " + ", ".join(f"{{{name}}}" for name in OPERATIONS[operation])
        )
    if any(OPTIONS in word and word != OPTIONS for word in words):
        raise ValueError(f"{operation}: {OPTIONS} stands for several arguments, so it must be one by itself")
    first, *rest = fill(words, fixed)
    first = os.path.expanduser(first)
    # A program with a folder in its name is found from the file, wherever the suite is run.
    if (program := shutil.which(str(folder / first) if os.path.dirname(first) else first)) is None:
        raise ValueError(f"{operation}: {first} is not a program that can be run")
    return [os.path.abspath(program), *rest]
