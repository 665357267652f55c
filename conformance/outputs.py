"""Where a command's results go."""

import os
from collections.abc import Iterable
from pathlib import Path

from .container.layout import MAGIC
from .errors import ConformanceError
from .inputs import PathLike, expand


def output_file(given: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Refuse a destination that is unusable or holds an input, before any work is done."""
    path = expand(given)
    if path.is_dir() or not path.parent.is_dir():
        raise ConformanceError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'no such folder'}")
    if path.is_file():
        with path.open("rb") as stream:
            is_model = stream.read(len(MAGIC)) == MAGIC
        if is_model or any(each and os.path.exists(expand(each)) and path.samefile(expand(each)) for each in inputs):
            raise ConformanceError(f"{path} is a model or an input, and would be overwritten; name another file")
    return path
