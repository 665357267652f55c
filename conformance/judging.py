"""The one way from a model's files to a judgement, for `check` and for whatever a target wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .compare.source.judge import judge_against
from .compare.source.sources import Source
from .container import Model
from .container.scan import FileScan, scan
from .errors import ConformanceError
from .rules.judge import judge, judge_format
from .rules.judgement import Judgement
from .rules.rendering import render_template
from .rules.rule import LLAMA_CPP, SPEC

_CHOICES = {"profile": (LLAMA_CPP, SPEC), "depth": ("header", "data"), "kind": ("model", "vocab")}


def require_choices(asked: Mapping[str, str]) -> None:
    """For the options that make a `Scope`, by their names."""
    for name, value in asked.items():
        if value not in _CHOICES[name]:
            raise ConformanceError(f"there is no {name} '{value}'; use {' or '.join(_CHOICES[name])}")


@dataclass(frozen=True)
class Scope:
    """What a check is asked to cover, in the words of its options. The default is everything but a source."""

    profile: str = LLAMA_CPP
    depth: str = "data"
    kind: str = "model"
    source: Source | None = None

    @property
    def reads_data(self) -> bool:
        return self.depth == "data" and self.profile != SPEC


def judge_model(model: Model, scope: Scope, scans: Sequence[FileScan] = ()) -> Judgement:
    """`scans` spares a second pass over the data, for a caller that has made one."""
    as_vocabulary = scope.kind == "vocab"
    if scope.profile == SPEC:
        judgement = judge_format(model)
    else:
        tensors = None
        if scope.reads_data:
            scans = scans or [scan(file, hashing=False) for file in model.files]
            tensors = {name: each for file in scans for name, each in file.tensors.items()}
        judgement = judge(model, as_vocabulary=as_vocabulary, scans=tensors, render=render_template)
    if scope.source:
        against = judge_against(
            scope.source, model, reads_data=scope.reads_data, vocabulary=as_vocabulary, found=judgement.findings
        ).from_a_source()
        judgement.add(against)
    for file in model.files:
        # Some rules, and the comparison with a source, read the file again.
        file.confirm_unchanged()
    return judgement
