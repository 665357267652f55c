"""Repair a folder's models one by one. Each keeps its place below the folder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Finding, Result, Status

from ..architectures.registry import describe_error
from ..checking.candidates import Candidate
from ..checking.examine import Examined
from ..checking.fit import with_fit
from ..checking.ladder.judge import with_ladders
from ..checking.ladder.rung import rung_of, size_of
from ..container import FormatError, open_model
from ..container.atomic import behind_links
from ..container.model import first_shard, shard_paths
from ..container.remote import Location
from ..errors import ConformanceError
from ..inputs import PathLike, expand, model_files
from ..outputs import named_place
from ..rules.companions import Outline
from ..rules.rule import SPEC
from .mending import plan_repair
from .models import Job, own_names, repair_model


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
    """A model that cannot be done does not stop the others."""
    models = list(_one_for_each_model(files))
    among_others = _against_each_other(job, models) if len(models) > 1 and job.scope.profile != SPEC else {}
    for path in models:
        place = None if out is None or job.dry_run else expand(out) / path.relative_to(folder)
        try:
            with _folders_for(place):
                result = repair_model(job, path, place, among_others.get(path, ()))
        except Exception as error:
            result = Result(id=str(first_shard(path)), status=Status.ERROR, reason=describe_error(error))
        yield result


def _one_for_each_model(files: Sequence[Path]) -> Iterator[Path]:
    covered = set[Location]()
    for path in (each for each in files if each not in covered):
        members = shard_paths(path)
        # Files that are only named like shards stand alone.
        with suppress(FormatError, OSError):
            members = open_model(path).paths if len(members) > 1 else members
        covered.update(members)
        yield path


def _against_each_other(job: Job, models: Sequence[Path]) -> dict[Path, tuple[Finding, ...]]:
    """What `check` would find between the repaired models: a companion that does not fit, an odd member of a ladder."""
    surveyed = {path: each for path in models if (each := _surveyed(job, path))}
    examined = list(surveyed.values())
    results = [with_fit(each, examined) for each in examined]
    # A source is a better witness than the other members, and each is held against it.
    if job.scope.source is None:
        results = with_ladders(results, [each.rung for each in examined], has_source=False)
    pairs = zip(surveyed.items(), results, strict=True)
    return {path: result.findings[len(alone.result.findings) :] for (path, alone), result in pairs}


def _surveyed(job: Job, path: Path) -> Examined | None:
    """By its header, once that is mended. Whatever goes wrong here does so again in its repair, and is reported."""
    with suppress(FormatError, OSError, ConformanceError):
        given = open_model(path)
        repair = plan_repair(
            given, replace(job.scope, depth="header", source=None), job.waivers, lambda _: own_names(given)
        )
        if repair.model:
            result = replace(repair.judgement.result(str(given.path)), size=size_of(repair.model))
            rung = replace(rung_of(repair.model, True), path=given.path) if result.size else None
            return Examined(result, Candidate(given.paths, ""), Outline.of(repair.model), rung=rung)
    return None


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
