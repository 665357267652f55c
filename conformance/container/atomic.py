"""The one writer of files: each appears whole or not at all.

A symbolic link is written through. A pipe, a device or an open descriptor is written into, and never replaced.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import ConformanceError

# As on Linux. A longer chain is a loop.
_MOST_LINKS = 40


def descriptor_of(path: Path) -> int | None:
    """The descriptor of this process that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """Whether it is written into. A descriptor is, even of a regular file: its owner would not see a new one."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    return not stat.S_ISDIR(mode) and (not stat.S_ISREG(mode) or descriptor_of(path) is not None)


def behind_links(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _partial_in(folder: Path) -> Path:
    return folder / f".{os.urandom(6).hex()}.partial"


def _renamed(error: OSError, path: Path) -> OSError:
    """The same error about a name that the user knows."""
    return OSError(error.errno, error.strerror, str(path))


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name beside the file, and rename on success."""
    target = behind_links(path)
    partial = _partial_in(target.parent)
    try:
        if is_stream(path):
            descriptor = descriptor_of(path)
            with open(os.open(path, os.O_WRONLY) if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
        else:
            with partial.open("xb") as stream:
                yield stream
            partial.replace(target)
    except BrokenPipeError as error:
        # typer would take this for exit code 1, and say nothing.
        raise ConformanceError(f"{path}: {error.strerror}") from None
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise _renamed(error, path) from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def atomic_set(paths: Sequence[Path], *, replace: bool = True) -> Iterator[list[Path]]:
    """The names to give `atomic_write`. No file gets its own until all are written, and the first gets it last.

    Without `replace`, a file that has appeared meanwhile is an error, so of several writers exactly one succeeds.
    """
    targets = {path: behind_links(path) for path in paths if not is_stream(path)}
    # Links may lead to several file systems, and a rename stays within one.
    folders = {target.parent: _partial_in(target.parent) for target in targets.values()}
    partials = {path: folders[each.parent] / f"{number}.partial" for number, (path, each) in enumerate(targets.items())}
    claimed: list[Path] = []
    try:
        for folder in folders.values():
            folder.mkdir()
        yield [partials.get(path, path) for path in paths]
        if not replace:
            for path, target in targets.items():
                _claim(target, path, claimed)
        elif len(paths) > 1 and paths[0] in targets:
            # An older set must not look whole while its files are being replaced.
            targets[paths[0]].unlink(missing_ok=True)
        for path in reversed(targets):
            partials[path].replace(targets[path])
        claimed.clear()
    except OSError as error:
        for path, partial in partials.items():
            if error.filename in (str(partial), str(partial.parent), str(targets[path])):
                raise _renamed(error, path) from None
        raise
    finally:
        for path in claimed:
            with suppress(OSError):
                # Ours is still empty, or has been renamed into place.
                if not targets[path].stat().st_size or not partials[path].exists():
                    targets[path].unlink()
        for folder in folders.values():
            shutil.rmtree(folder, ignore_errors=True)


def _claim(target: Path, path: Path, claimed: list[Path]) -> None:
    """An empty file holds the name until the rename. A hard link would do both at once, but exFAT has none."""
    # Noted first, since a signal is most likely to be handled just as the file has been made.
    claimed.append(path)
    try:
        target.touch(exist_ok=False)
    except FileExistsError:
        claimed.pop()
        raise ConformanceError(f"{path} exists: another process wrote it meanwhile, and it is left as it is") from None


@contextmanager
def atomic_tree(folder: Path, index: str) -> Iterator[Path]:
    """A temporary folder whose files all move into `folder` on success, and the one named `index` last."""
    root = behind_links(folder)
    made = [each for each in (root, *root.parents) if not os.path.lexists(each)]
    partial = _partial_in(root)
    try:
        partial.mkdir(parents=True)
        yield partial
        if not is_stream(root / index):
            behind_links(root / index).unlink(missing_ok=True)
        for file in sorted(files_under(partial), key=lambda each: each == Path(index)):
            _move(partial / file, root / file)
    except OSError as error:
        if error.filename and Path(error.filename).is_relative_to(partial):
            raise _renamed(error, folder / Path(error.filename).relative_to(partial)) from None
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            for each in made:
                each.rmdir()


def files_under(folder: Path) -> list[Path]:
    """Relative to the folder."""
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or path.is_file()]


def _move(staged: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if staged.is_symlink() or (behind_links(path) == path and not is_stream(path)):
        staged.replace(path)
    else:
        with staged.open("rb") as source, atomic_write(path) as stream:
            shutil.copyfileobj(source, stream)
