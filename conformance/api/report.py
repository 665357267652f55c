"""Merge stored reports."""

from collections.abc import Iterable

from gguf_conformance.reports import Report

from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, paths_of
from ..reporting.stored import merge_reports


def report(paths: PathLike | Iterable[PathLike]) -> Report:
    """The reports in these JSON files as one. They must be of one command and one target."""
    files = [existing_file(path) for path in paths_of(paths)]
    if not files:
        raise ConformanceError("name at least one report")
    return merge_reports(files)
