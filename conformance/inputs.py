"""Turn the paths that a user gives into files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .container.signatures import PIECE_NAME
from .errors import ConformanceError

PathLike = str | os.PathLike[str]


def expand(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))


def paths_of(given: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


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
    for each in paths_of(given):
        path = expand(each)
        if not path.is_dir():
            files.append(existing_file(path))
            continue
        if not (found := sorted(_search(path))):
            raise ConformanceError(f"{path} holds no .gguf files")
        files += found
    return files


def _search(folder: Path) -> Iterator[Path]:
    """Follows links, each folder once. Hidden entries are the records of git, macOS or the Hugging Face cache."""
    visited = set()

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        is_new = real not in visited
        visited.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        for name in files if is_new else ():
            path = Path(parent, name)
            is_model = name.lower().endswith(".gguf") or PIECE_NAME.search(name)
            # A broken link is kept, to be reported.
            if is_model and not name.startswith(".") and (path.is_file() or not path.exists()):
                yield path


def names(given: str | Iterable[str]) -> list[str]:
    """One name, or several without repeats."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
