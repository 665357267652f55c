"""For `check --target`: have a target load and run the model too."""

import tempfile
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Status, TargetInfo

from ..architectures.registry import architecture_name
from ..container import Model
from ..errors import ConformanceError
from ..rules.companions import role_of
from ..rules.judge import judge_files
from ..rules.judgement import Judgement
from ..rules.rule import Problem
from ..suites.agenda import Job, agenda
from ..suites.bench import Settings
from ..suites.load import LOAD
from ..suites.runner import run_work
from ..suites.selection import Selection
from ..suites.trial import target_loads_the_model
from ..targets.discovery import find_target

_TIMEOUT = 60.0


def judge_loading(model: Model, kind: str, target_name: str) -> tuple[Judgement, TargetInfo]:
    """What the `load` suite finds, in the model's first mode."""
    with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
        target = find_target(target_name, Path(scratch))
        if role_of(model) != "model" or kind != "model":
            # Nothing loads a companion or a vocabulary on its own, so nothing is left undone.
            return Judgement(), target.info
        if reason := _obstacle(model):
            return Judgement().block([target_loads_the_model], reason), target.info
        first, *_ = agenda([LOAD], Selection(target, paths=[Path(str(model.path))]))
        if isinstance(first, Job):
            first = replace(first, cases=first.cases[:1])
        [result] = run_work([first], Settings(target, Path(scratch), _TIMEOUT, records_outputs=False))
    if result.status is Status.ERROR:
        raise ConformanceError(result.reason)
    judgement = Judgement(list(result.findings), dict(result.blocked or {}))
    if not result.is_judged:
        judgement.findings += target_loads_the_model.report([Problem("load", "success", "refused", result.reason)])
    return judgement, target.info


def _obstacle(model: Model) -> str | None:
    if not isinstance(model.path, Path):
        return "a target loads local files only"
    if judge_files(model).findings or not architecture_name(model):
        return "the container is damaged"
    return None
