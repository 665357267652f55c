"""Repair one model, and write it if it then passes."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gguf_conformance.reports import Finding, Result, Status
from gguf_conformance.reports.display import plural

from ..baselines.baseline_file import Baseline
from ..baselines.marking import apply_baseline
from ..checking.examine import settled, why_unknown
from ..container import FormatError, Model, open_model
from ..container.atomic import atomic_set, atomic_write
from ..container.model import first_shard
from ..errors import ConformanceError
from ..inputs import PathLike
from ..judging import Scope, judge_model
from ..rules.unreadable import judge_unreadable
from .mending import plan_repair
from .revision import Revision
from .writing import Progress, output_paths, write

# The kinds of rule whose faults a source may put right.
_RESTORABLE = ("keys.", "tensors.", "values.", "tokenizer.", "chat.", "pooling.")


@dataclass(frozen=True)
class Job:
    """What is done to each model."""

    scope: Scope
    waivers: Baseline
    # Every file that is read, and so is never written.
    inputs: Sequence[PathLike]
    strict: bool = False
    dry_run: bool = False
    force: bool = False
    progress: Progress | None = None


def own_names(model: Model) -> list[str]:
    """For an output that is named as the input is."""
    return [Path(each.name).with_suffix(".gguf").name for each in model.paths]


def repair_model(job: Job, path: Path, out: PathLike | None, among_others: Sequence[Finding] = ()) -> Result:
    """`out` may be None in a dry run. `among_others` is what was found against the models beside it."""
    try:
        given = open_model(path)
    except FormatError as error:
        return _refused(job, _settled(job, judge_unreadable(error).result(str(first_shard(path)))))
    paths: list[Path] = []

    def names_for(revision: Revision) -> list[str]:
        if out is None:
            return own_names(given)
        # An output that cannot be used is named before the data is read.
        paths.extend(output_paths(revision, out, job.inputs, job.force or job.dry_run))
        return [each.name for each in paths]

    repair = plan_repair(given, job.scope, job.waivers, names_for)
    _confirm_unchanged(given)
    result = repair.judgement.result(str(given.path), reason=why_unknown(repair.model or given, job.scope))
    result = _settled(job, replace(result, findings=(*result.findings, *among_others), changes=repair.changes))
    if repair.model is None or not _passes(job, result):
        return _refused(job, result)
    if job.dry_run:
        return replace(result, reason=_remarks(result, "a dry run, so nothing was written"))
    if repair.revision is None or not repair.changes:
        _copy(given, paths, replace=job.force)
    else:
        accept = partial(_require_passing, job, given)
        write(repair.revision, paths, replace=job.force, accept=accept, progress=job.progress)
    reason = _remarks(result, None if repair.changes else "nothing was mended, so the output is a copy")
    return replace(result, reason=reason, written=tuple(map(str, paths)))


def _remarks(result: Result, outcome: str | None) -> str | None:
    count = len(result.failing(strict=True))
    left = f"{plural(count, 'warning')} left with no one right mend, which --strict would refuse" if count else None
    return "; ".join(filter(None, (outcome, left))) or None


def _confirm_unchanged(model: Model) -> None:
    for file in model.files:
        file.confirm_unchanged()


def _settled(job: Job, result: Result) -> Result:
    [waived] = apply_baseline(job.waivers, [result])
    return settled(waived)


def _passes(job: Job, result: Result) -> bool:
    return result.is_judged and not result.failing(job.strict)


def _refused(job: Job, result: Result) -> Result:
    failing = result.failing(job.strict)
    if not failing:
        cause = result.reason or "the file cannot be rewritten"
        return replace(result, status=Status.UNSUPPORTED, reason=f"nothing was written: {cause}")
    reason = f"nothing was written: {'these have' if len(failing) > 1 else 'this has'} no one right mend"
    if job.scope.source is None and any(each.rule.startswith(_RESTORABLE) for each in failing):
        reason += "; the checkpoint or a sound GGUF of the model, as --source, may give what is lost"
    return replace(result, reason=reason)


def _require_passing(job: Job, given: Model, written: Path) -> bool:
    """The bytes on disk. Those that were held against the source are the same, and that is not done twice."""
    _confirm_unchanged(given)
    judgement = judge_model(open_model(written), replace(job.scope, source=None))
    if failing := _settled(job, judgement.result(str(given.path))).failing(job.strict):
        raise ConformanceError(f"nothing was written: the output fails {failing[0].rule}: {failing[0].message}")
    return True


def _copy(given: Model, paths: Sequence[Path], *, replace: bool) -> None:
    with atomic_set(paths, replace=replace) as partials:
        for file, path in zip(given.files, partials, strict=True):
            with file.path.open("rb") as source, atomic_write(path) as stream:
                shutil.copyfileobj(source, stream, 1 << 20)
        _confirm_unchanged(given)
