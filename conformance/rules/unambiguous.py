"""Open a file that is to be compared or rewritten, rather than judged."""

from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Finding

from ..container import FormatError, Model, open_model
from .container import (
    data_is_whole,
    keys_are_named_once,
    shapes_are_storable,
    tensor_types_are_known,
    tensors_are_named_once,
)
from .rule import apply
from .shards import SHARD_RULES
from .unreadable import judge_unreadable

# What must hold for a file to have one meaning. A layout that only ggml refuses is for `check` to report.
_PRECONDITIONS = (
    keys_are_named_once,
    tensors_are_named_once,
    tensor_types_are_known,
    shapes_are_storable,
    data_is_whole,
    *SHARD_RULES,
)


def read_unambiguous(path: Path) -> tuple[Model | None, list[Finding]]:
    try:
        model = open_model(path)
        findings, _ = apply(_PRECONDITIONS, model)
    except FormatError as error:
        findings = judge_unreadable(error)
    if findings:
        return None, [replace(finding, message=f"{path}: {finding.message}") for finding in findings]
    return model, []
