"""For `check --source --target`: measure each model against the source.

This follows the other checks, in this process. The source is then run once, and one model at a time has the memory.
"""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from gguf_conformance.reports import Quality

from ..architectures.registry import describe_error
from ..container import FormatError, Model, open_model
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file
from ..quality.judge import Measuring, Meter
from ..quality.rules import Limits, the_model_is_within_the_limit
from ..quality.text import SHIPPED, open_text
from ..rules.judgement import Judgement
from ..suites.load import outputs_are_sane
from ..suites.trial import model_runs, target_loads_the_model
from ..targets.discovery import NotInstalled, find_target
from .examine import Examination, Examined, unusable

_CANNOT_RUN = {target_loads_the_model.id, model_runs.id, outputs_are_sane.id}


def measuring_of(can_measure: bool, text: PathLike | None, limits: Limits) -> Measuring | None:
    """`can_measure` says that there is a source and a target."""
    given = [name for name, value in {"text": text, **asdict(limits)}.items() if value is not None]
    if given and not can_measure:
        raise ConformanceError(f"--{given[0].replace('_', '-')} needs both --source and --target")
    if not 0 <= (limits.max_kl_divergence or 0) < math.inf:
        raise ConformanceError(f"--max-kl-divergence is {limits.max_kl_divergence}; give a number from 0 up")
    if not -1 <= (limits.min_cosine_similarity or 0) <= 1:
        raise ConformanceError(f"--min-cosine-similarity is {limits.min_cosine_similarity}; give a number from -1 to 1")
    return Measuring(open_text(SHIPPED if text is None else existing_file(text)), limits) if can_measure else None


@dataclass
class _Progress:
    """Counts chunks, on from the `start` files that were examined. The source takes the first turn."""

    report: Callable[[int, int], None] | None
    start: int
    turns: int
    chunks: int = 0
    done: int = 0

    def advance(self, chunks: int) -> None:
        self.chunks = chunks
        self._move_to(self.done + 1)

    def finish(self, turn: int) -> None:
        """A model that is not run, or not to the end, leaves chunks to pass over."""
        self._move_to((turn + 1) * self.chunks)

    def _move_to(self, done: int) -> None:
        if self.report and done > self.done:
            self.report(self.start + done, self.start + self.turns * self.chunks)
        self.done = done


def with_quality(
    examined: Sequence[Examined],
    asked: Examination,
    measuring: Measuring | None,
    progress: Callable[[int, int], None] | None,
) -> list[Examined]:
    measured, source = list(examined), asked.scope.source
    due = [index for index, each in enumerate(examined) if each.outline and each.outline.role == "model"]
    if not (measuring and source and asked.target and asked.scope.kind == "model" and due):
        return measured
    counter = _Progress(progress, len(examined), len(due) + 1)
    with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
        try:
            meter = Meter(measuring, source, find_target(asked.target, Path(scratch)), Path(scratch), counter.advance)
        except NotInstalled:
            # A cluster's workers may have it.
            meter = None
        for turn, index in enumerate(due, 1):
            measured[index] = _measured(examined[index], asked, measuring, meter)
            counter.finish(turn)
    return measured


def _measured(examined: Examined, asked: Examination, measuring: Measuring, meter: Meter | None) -> Examined:
    obstacle = _obstacle(examined, asked)
    if obstacle or meter is None:
        reason = f"the quality was not measured: {obstacle or 'the target is not installed here'}"
        return _joined(examined, Judgement().block(measuring.rules, reason), None)
    try:
        return _joined(examined, *meter.judge(_reopened(examined)))
    except (OSError, FormatError) as error:
        return replace(examined, result=unusable(examined.candidate, describe_error(error)))


def _obstacle(examined: Examined, asked: Examination) -> str | None:
    if not asked.scope.reads_data:
        return "the data was not read"
    if any(finding.rule in _CANNOT_RUN for finding in examined.result.findings):
        return "the target cannot run the model"
    return (examined.result.blocked or {}).get(target_loads_the_model.id)


def _reopened(examined: Examined) -> Model:
    """The figures must be those of the bytes that were judged and hashed."""
    model = open_model(next(iter(examined.stamps)))
    for file in model.files:
        if file.stamp != examined.stamps.get(file.path):
            raise file.changed()
    return model


def _joined(examined: Examined, judgement: Judgement, quality: Quality | None) -> Examined:
    result, reason = examined.result, examined.result.reason
    if the_model_is_within_the_limit.id in judgement.blocked:
        # With a reason, the result cannot be a pass.
        reason = reason or "the model could not be held to the limit"
    findings, blocked = (*result.findings, *judgement.findings), {**(result.blocked or {}), **judgement.blocked}
    result = replace(result, findings=findings, blocked=blocked or None, quality=quality, reason=reason)
    return replace(examined, result=result)
