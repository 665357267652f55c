"""What the commands that write one model from another share."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gguf_conformance.reports import Report, Result, Status

from ..container import FormatError, Model
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand
from ..reporting.verdict import make_report
from ..rules.unambiguous import read_unambiguous


@contextmanager
def source_model(given: PathLike) -> Iterator[Model]:
    """A whole, readable model, named by any of its shards."""
    path = existing_file(given)
    model = read_unambiguous(path)
    if not isinstance(model, Model):
        fault = model.findings[0]
        raise ConformanceError(f"{fault.message} ({', '.join(item.subject for item in fault.items[:3])})")
    try:
        yield model
    except FormatError as error:
        raise ConformanceError(f"{path} changed while it was being read: {error}") from None


def destination(given: PathLike, source: Model, force: bool) -> Path:
    """Refuse a path that is unusable or taken, before any work is done."""
    path = expand(given)
    if not path.parent.is_dir():
        raise ConformanceError(f"cannot write {path}: no such folder")
    if path.exists() and not path.is_file():
        raise ConformanceError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
    if path.exists() and any(path.samefile(str(each)) for each in source.paths):
        raise ConformanceError(f"{path} is part of the input, which is never overwritten; name another output")
    if os.path.lexists(path) and not force:
        raise ConformanceError(f"{path} exists; pass --force to replace it")
    return path


def report_of(command: str, written: Iterable[Path], notes: Iterable[str] = ()) -> Report:
    results = [Result(id=str(path), status=Status.PASS) for path in written]
    return make_report(command, results, strict=False, notes=tuple(notes))
