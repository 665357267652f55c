"""Write a file so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def _partial_in(folder: Path) -> Path:
    return folder / f".{os.urandom(6).hex()}.partial"


def _renamed(error: OSError, path: Path) -> OSError:
    """The same error about a name that the user knows."""
    return OSError(error.errno, error.strerror, str(path))


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name beside `path`, and rename on success."""
    partial = _partial_in(path.parent)
    try:
        with partial.open("xb") as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise _renamed(error, path) from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def atomic_set(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Temporary names for files of one folder. None gets its own until all are written, and the first gets it last."""
    folder = _partial_in(paths[0].parent)
    partials = [folder / f"{number}.partial" for number in range(len(paths))]
    try:
        folder.mkdir()
        yield partials
        # An older set must not look whole while its files are being replaced.
        paths[0].unlink(missing_ok=True)
        for partial, path in zip(reversed(partials), reversed(paths), strict=True):
            partial.replace(path)
    except OSError as error:
        meant = dict(zip(map(str, [folder, *partials]), [paths[0], *paths], strict=True))
        if error.filename in meant:
            raise _renamed(error, meant[error.filename]) from None
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_tree(folder: Path, index: str) -> Iterator[Path]:
    """A temporary folder whose files all move into `folder` on success, and the one named `index` last."""
    made = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    partial = _partial_in(folder)
    try:
        partial.mkdir(parents=True)
        yield partial
        (folder / index).unlink(missing_ok=True)
        files = [path.relative_to(partial) for path in partial.rglob("*") if path.is_symlink() or path.is_file()]
        for file in sorted(files, key=lambda each: each == Path(index)):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (partial / file).replace(folder / file)
    except OSError as error:
        if error.filename and Path(error.filename).is_relative_to(partial):
            raise _renamed(error, folder / Path(error.filename).relative_to(partial)) from None
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            for each in made:
                each.rmdir()
