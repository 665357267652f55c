"""Open a file that is to be compared or rewritten, rather than judged."""

from dataclasses import replace
from pathlib import Path

from ..container import FormatError, Model, open_model
from . import shards
from .container import (
    data_is_whole,
    keys_are_named_once,
    shapes_are_storable,
    tensor_types_are_known,
    tensors_are_named_once,
)
from .judgement import Judgement
from .rule import rules_of
from .unreadable import judge_unreadable

# What must hold for a file to have one meaning. A layout that only ggml refuses is for `check` to report.
_PRECONDITIONS = (
    keys_are_named_once,
    tensors_are_named_once,
    tensor_types_are_known,
    shapes_are_storable,
    data_is_whole,
    *rules_of(shards),
)


def read_unambiguous(path: Path) -> Model | Judgement:
    """The model, or what keeps it from having one meaning."""
    try:
        model = open_model(path)
        judgement = Judgement().run(_PRECONDITIONS, model)
        if not judgement.findings:
            return model
    except FormatError as error:
        judgement = judge_unreadable(error)
    named = [replace(finding, message=f"{path}: {finding.message}") for finding in judgement.findings]
    return replace(judgement, findings=named)
