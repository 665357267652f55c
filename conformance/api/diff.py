"""Compare two models."""

from collections.abc import Iterable

from gguf_conformance.reports import Report

from ..compare.files import compare_files
from ..inputs import PathLike, existing_file
from ..plugin_loading import plugged_in
from ..reporting.verdict import make_report


def diff(
    a: PathLike,
    b: PathLike,
    *,
    strict: bool = False,
    hashes: bool = False,
    plugins: PathLike | Iterable[PathLike] = (),
) -> Report:
    """How model B differs from model A, by meaning. `hashes` lists the SHA-256 of every tensor."""
    original, copy = existing_file(a), existing_file(b)
    with plugged_in(plugins) as plugged:
        result = compare_files(original, copy).result(str(copy), with_hashes=hashes)
    return make_report("diff", [result], strict=strict, plugins=plugged)
