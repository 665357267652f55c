"""Write a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name beside `path`, and rename on success."""
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_set(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Temporary names for files of one folder. None gets its own until all are written, and the first gets it last."""
    with tempfile.TemporaryDirectory(".partial", ".", paths[0].parent) as folder:
        partials = [Path(folder, f"{number}.partial") for number in range(len(paths))]
        yield partials
        # An older set must not look whole while its files are being replaced.
        paths[0].unlink(missing_ok=True)
        for partial, path in zip(reversed(partials), reversed(paths), strict=True):
            partial.replace(path)
