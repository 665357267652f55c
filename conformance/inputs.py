"""Turn the paths that a user gives into files."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from .container.signatures import PIECE_NAME, old_imatrix_note
from .errors import ConformanceError

PathLike = str | os.PathLike[str]


def expand(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))


def paths_of(given: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def existing_file(given: PathLike) -> Path:
    path = expand(given)
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise ConformanceError(f"{path} {'is a broken link' if os.path.islink(path) else 'does not exist'}") from None
    except OSError as error:
        raise ConformanceError(cannot_read(error)) from None
    if stat.S_ISDIR(mode):
        raise ConformanceError(f"{path} is a folder; name a file in it")
    if not stat.S_ISREG(mode):
        raise ConformanceError(f"{path} is not a regular file")
    if not os.access(path, os.R_OK):
        raise ConformanceError(f"{path} cannot be read: permission denied")
    return path


def cannot_read(error: OSError) -> str:
    return f"{error.filename} cannot be read: {str(error.strerror).lower()}"


def model_files(given: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files named, and the GGUF files at any depth in the folders named."""
    files = []
    for each in paths_of(given):
        path = expand(each)
        if not os.path.isdir(path):
            files.append(existing_file(path))
            continue
        found, unreadable = search(path)
        if unreadable or not found:
            raise ConformanceError(cannot_read(unreadable[0]) if unreadable else holds_no_models(path))
        files += found
    return files


def holds_no_models(folder: PathLike) -> str:
    return f"{folder} holds no .gguf files{old_imatrix_note(Path(folder))}"


def is_model_name(name: str) -> bool:
    return name.lower().endswith(".gguf") or PIECE_NAME.search(name) is not None


def is_hidden(name: str) -> bool:
    """Such entries are the records of git, macOS or the Hugging Face cache."""
    return name.startswith(".")


def search(folder: Path) -> tuple[list[Path], list[OSError]]:
    """The GGUF files at any depth, and the errors of the folders that cannot be listed."""
    entries, unreadable = walk(folder)
    named = (path for path in entries if is_model_name(path.name))
    # A broken link is kept, to be reported.
    return [path for path in named if os.path.isfile(path) or not os.path.exists(path)], unreadable


def walk(folder: Path) -> tuple[list[Path], list[OSError]]:
    """Like `search`, for all that is not hidden or a folder. Follows links, each folder once."""
    found: list[Path] = []
    unreadable, visited, waiting = [], set(), [folder]
    while waiting:
        parent = waiting.pop()
        if (real := os.path.realpath(parent)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(parent) as listing:
                entries = [entry for entry in listing if not is_hidden(entry.name)]
        except OSError as error:
            unreadable.append(error)
            continue
        for entry in sorted(entries, key=lambda each: each.name, reverse=True):
            # Only a link needs a `stat`, which a folder that can be listed and not entered refuses.
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            (waiting if is_folder else found).append(Path(entry))
    return sorted(found), unreadable


def names(given: str | Iterable[str]) -> list[str]:
    """One name, or several without repeats."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
