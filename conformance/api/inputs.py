"""Turn the paths that a user gives into files."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import ConformanceError

PathLike = str | os.PathLike[str]


def expand(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))


def existing_file(given: PathLike) -> Path:
    path = expand(given)
    if path.is_dir():
        raise ConformanceError(f"{path} is a folder; name a file in it")
    if not path.exists():
        raise ConformanceError(f"{path} {'is a broken link' if path.is_symlink() else 'does not exist'}")
    if not path.is_file():
        raise ConformanceError(f"{path} is not a regular file")
    if not os.access(path, os.R_OK):
        raise ConformanceError(f"{path} cannot be read: permission denied")
    return path


def model_files(given: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files named, and the GGUF files at any depth in the folders named."""
    files = []
    for each in [given] if isinstance(given, str | os.PathLike) else given:
        path = expand(each)
        if not path.is_dir():
            files.append(existing_file(path))
            continue
        # `._NAME` files are macOS's own records about NAME.
        found = [file for file in path.rglob("*") if file.suffix.lower() == ".gguf" and not file.name.startswith("._")]
        if not (found := sorted(file for file in found if not file.is_dir())):
            raise ConformanceError(f"{path} holds no .gguf files")
        files += found
    return files


def names(given: str | Iterable[str]) -> list[str]:
    """One name, or several without repeats."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
