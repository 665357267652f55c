"""What the commands that write one model from another share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gguf_conformance.reports import Report, Result, Status

from ..container import FormatError, Model
from ..container.atomic import descriptor_of
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand
from ..outputs import STDOUT, identities, identity, require_distinct, require_writable
from ..reporting.verdict import make_report
from ..rules.unambiguous import read_unambiguous

_STDOUT_PATH = Path("/dev/stdout")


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


def destinations(names: Sequence[PathLike], inputs: Iterable[PathLike], force: bool) -> list[Path]:
    """Where models go. Refuse a path that is unusable or taken, before any work is done."""
    paths = [_STDOUT_PATH if os.fspath(name) == STDOUT else expand(name) for name in names]
    require_not_inputs(paths, inputs)
    for name, path in zip(names, paths, strict=True):
        require_writable(name)
        if (descriptor := descriptor_of(path)) is not None and os.isatty(descriptor):
            raise ConformanceError("a model is not written to a terminal; redirect the output, or name a file")
        if holds_data(path) and not force:
            raise ConformanceError(f"{path} exists; pass --force to replace it")
    require_distinct(names)
    return paths


def require_not_inputs(paths: Iterable[Path], inputs: Iterable[PathLike]) -> None:
    taken = identities(inputs)
    for path in paths:
        if identity(path) in taken:
            raise ConformanceError(f"{path} is part of the input, which is never overwritten; name another output")


def holds_data(path: Path) -> bool:
    """Whether anything would be lost by writing there."""
    return path.is_block_device() or (path.is_file() and descriptor_of(path) is None)


def files_of(model: Model) -> list[Path]:
    return [path for path in model.paths if isinstance(path, Path)]


def report_of(command: str, written: Iterable[Path], notes: Iterable[str] = ()) -> Report:
    results = [Result(id=str(path), status=Status.PASS) for path in written]
    return make_report(command, results, strict=False, notes=tuple(notes))
