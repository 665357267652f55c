"""Compare two models."""

from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Finding, Report, Result, Status
from gguf_conformance.reports.model import status_of

from ..compare import compare
from ..container import FormatError, Model, open_model
from ..errors import ConformanceError
from ..rules.container import (
    data_is_whole,
    keys_are_named_once,
    shapes_are_storable,
    tensor_types_are_known,
    tensors_are_named_once,
)
from ..rules.rule import apply
from ..rules.shards import SHARD_RULES
from ..rules.unreadable import judge_unreadable
from .inputs import PathLike, existing_file
from .verdict import make_report

# What must hold for a file to have one meaning. A layout that only ggml refuses is for `check` to report.
_PRECONDITIONS = (
    keys_are_named_once,
    tensors_are_named_once,
    tensor_types_are_known,
    shapes_are_storable,
    data_is_whole,
    *SHARD_RULES,
)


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


def read_unambiguous(path: Path) -> tuple[Model | None, list[Finding]]:
    try:
        model = open_model(path)
        findings, _ = apply(_PRECONDITIONS, model)
    except FormatError as error:
        findings = judge_unreadable(error)
    if findings:
        return None, [replace(finding, message=f"{path}: {finding.message}") for finding in findings]
    return model, []
