"""Repair models one by one, and write each that then passes."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gguf_conformance.reports import Result, Status

from ..architectures.registry import describe_error
from ..baselines.baseline_file import Baseline
from ..baselines.marking import apply_baseline
from ..checking.candidates import Candidate
from ..checking.examine import Examined, settled, why_unknown
from ..checking.fit import with_fit
from ..container import FormatError, Model, open_model
from ..container.atomic import atomic_set, atomic_write, behind_links
from ..container.model import first_shard, shard_paths
from ..errors import ConformanceError
from ..inputs import PathLike, expand, model_files
from ..judging import Scope, judge_model
from ..outputs import named_place
from ..rules.companions import Outline, role_of
from ..rules.rule import SPEC
from ..rules.unreadable import judge_unreadable
from .draft import Draft
from .mending import Repair, plan_repair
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
    # The models so far, as they are once repaired, for the projectors and adapters that must fit them.
    examined: list[Examined] = field(default_factory=list)


def folder_files(folder: Path, out: PathLike | None) -> list[Path]:
    """Without what an earlier repair wrote into a folder within it."""
    place = None if out is None else behind_links(named_place(out, "a folder"))
    if place == behind_links(folder):
        raise ConformanceError(f"{folder} is the input, which is never overwritten; name another output")
    if place and place.exists() and not place.is_dir():
        raise ConformanceError(f"{out} is a file; the output for a folder is a folder")
    files = model_files(folder)
    if place and place.is_relative_to(behind_links(folder)):
        files = [file for file in files if not behind_links(file.parent).is_relative_to(place)]
    if not files:
        raise ConformanceError(f"{folder} holds no .gguf files outside {out}")
    return files


def repair_folder(job: Job, folder: Path, files: Sequence[Path], out: PathLike | None) -> Iterator[Result]:
    """Each model keeps its place below the folder. One that cannot be done does not stop the others."""
    covered = set[object]()
    for path in sorted(files, key=_is_companion):
        if path in covered:
            continue
        place = (folder if out is None else expand(out)) / path.relative_to(folder)
        covered.update(_files_of(path))
        try:
            with _folders_for(None if job.dry_run else place):
                result = repair_model(job, path, None if job.dry_run else place)
        except Exception as error:
            result = Result(id=str(first_shard(path)), status=Status.ERROR, reason=describe_error(error))
        yield result


def _is_companion(path: Path) -> bool:
    with suppress(FormatError, OSError):
        return role_of(open_model(path)) != "model"
    return False


def _files_of(path: Path) -> Sequence[object]:
    """Files that are only named like shards stand alone."""
    with suppress(FormatError, OSError):
        return open_model(path).paths
    return shard_paths(path)


@contextmanager
def _folders_for(path: Path | None) -> Iterator[None]:
    """Those that stay empty are removed again."""
    made = [folder for folder in (path.parents if path else ()) if not os.path.lexists(folder)]
    try:
        for folder in reversed(made):
            folder.mkdir(exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def repair_model(job: Job, path: Path, out: PathLike | None) -> Result:
    """`out` may be None in a dry run."""
    try:
        given = open_model(path)
    except FormatError as error:
        return _refused(job, _settled(job, judge_unreadable(error).result(str(first_shard(path)))))
    paths: list[Path] = []

    def names_for(draft: Draft) -> list[str]:
        if out is None:
            return [Path(each.name).with_suffix(".gguf").name for each in given.paths]
        # An output that cannot be used is named before the data is read.
        paths.extend(output_paths(draft, out, job.inputs, job.force or job.dry_run))
        return [each.name for each in paths]

    repair = plan_repair(given, job.scope, job.waivers, names_for)
    _confirm_unchanged(given)
    result = _result_of(job, given, repair)
    if repair.model is None or not _passes(job, result):
        return _refused(job, result)
    if job.dry_run:
        return replace(result, reason="a dry run, so nothing was written" if repair.changes else "nothing to mend")
    if repair.draft is None or not repair.changes:
        _copy(given, paths, replace=job.force)
    else:
        accept = partial(_require_passing, job, given)
        write(repair.draft, paths, replace=job.force, accept=accept, progress=job.progress)
    reason = None if repair.changes else "nothing to mend, so it was copied"
    return replace(result, reason=reason, written=tuple(map(str, paths)))


def _confirm_unchanged(model: Model) -> None:
    for file in model.files:
        file.confirm_unchanged()


def _result_of(job: Job, given: Model, repair: Repair) -> Result:
    reason = why_unknown(repair.model, job.scope) if repair.model else None
    result = replace(repair.judgement.result(str(given.path), reason=reason), changes=repair.changes)
    if repair.model and job.scope.profile != SPEC:
        job.examined.append(Examined(result, Candidate(given.paths, ""), Outline.of(repair.model)))
        result = with_fit(job.examined[-1], job.examined) if len(job.examined) > 1 else result
    return _settled(job, result)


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
