"""Compare two models."""

from gguf_conformance.reports import Report, Result, Status
from gguf_conformance.reports.model import status_of

from ..compare import compare
from ..container import FormatError
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file
from ..reporting.verdict import make_report
from ..rules.unambiguous import read_unambiguous


def diff(a: PathLike, b: PathLike, *, strict: bool = False, hashes: bool = False) -> Report:
    """How model B differs from model A, by meaning. `hashes` lists the SHA-256 of every tensor."""
    paths = existing_file(a), existing_file(b)
    (left, left_faults), (right, right_faults) = map(read_unambiguous, paths)
    if left is None or right is None:
        result = Result(id=str(paths[1]), status=Status.FAIL, findings=(*left_faults, *right_faults))
    else:
        try:
            comparison = compare(left, right)
        except FormatError as error:
            raise ConformanceError(f"a file changed while it was being read: {error}") from None
        result = Result(
            id=str(paths[1]),
            status=status_of(comparison.findings),
            tensors=comparison.counts,
            findings=tuple(comparison.findings),
            hashes=comparison.hashes if hashes else None,
        )
    return make_report("diff", [result], strict=strict)
