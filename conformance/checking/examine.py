"""Check the candidates, here or elsewhere. What goes to another process and comes back is plain data."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gguf_conformance.reports import Result, Status, TargetInfo
from gguf_conformance.reports.display import clip
from gguf_conformance.reports.model import status_of

from ..architectures.plugin import Plugin
from ..architectures.registry import (
    DESCRIBES,
    active_plugins,
    architecture_name,
    declaration_of,
    declaring,
    describe_error,
)
from ..compare.digest import model_digest
from ..container import FormatError, Model, open_model
from ..container.model import first_shard, shard_paths
from ..container.remote import Location
from ..container.scan import scan
from ..judging import Scope, judge_model
from ..processes.ordered import ordered_map
from ..processes.pools import Cluster, Processes
from ..rules.companions import Outline, role_of
from ..rules.rule import SPEC
from ..rules.stores import blob_has_its_digest
from ..rules.unreadable import judge_unreadable
from .candidates import Candidate
from .ladder.rung import Rung, rung_of, size_of
from .loading import judge_loading

# Of an architecture, as a report or a certificate repeats it.
LONGEST_NAME = 200


@dataclass(frozen=True)
class Examination:
    """What is done to each model."""

    scope: Scope
    target: str | None
    # Take the hashes that a certificate needs.
    hashing: bool
    plugins: tuple[Plugin, ...] = field(default_factory=active_plugins)
    # Keep what it takes to compare the models with each other.
    among_others: bool = False


@dataclass(frozen=True)
class Examined:
    result: Result
    candidate: Candidate
    outline: Outline | None = None
    # With `hashing`: each file's SHA-256, and the model's digest.
    hashes: tuple[tuple[Location, str], ...] = ()
    digest: str | None = None
    target: TargetInfo | None = None
    rung: Rung | None = None
    # Each of the model's files as it was when it was read, for a later step to tell that it has not changed.
    stamps: Mapping[Location, tuple[int, ...]] = field(default_factory=dict)


def examine_all(
    candidates: Sequence[Candidate],
    asked: Examination,
    jobs: int,
    scheduler: str | None,
    progress: Callable[[int, int], None] | None,
) -> list[Examined]:
    pool = Processes(min(jobs, len(candidates))) if scheduler is None else Cluster(scheduler)
    # A cluster's workers have working folders of their own.
    sent = [_absolute(each) if scheduler else each for each in candidates]
    examined, asked = [], replace(asked, among_others=len(candidates) > 1)
    with closing(ordered_map(partial(_examine, asked), sent, pool, ahead=len(sent), recover=_failed)) as finished:
        for done, each in enumerate(finished, 1):
            examined += each
            if progress:
                progress(done, len(sent))
    return examined


def settled(result: Result) -> Result:
    """Once fit and waivers are in. A model whose architecture is unknown can fail, but cannot pass."""
    if not result.is_judged:
        return result
    status = status_of(result.findings)
    if status is Status.FAIL:
        return replace(result, status=status, reason=None)
    return replace(result, status=Status.UNSUPPORTED if result.reason else status)


def _absolute(candidate: Candidate) -> Candidate:
    files = (file.absolute() if isinstance(file, Path) else file for file in candidate.files)
    return replace(candidate, files=tuple(files))


def unusable(candidate: Candidate, reason: str) -> Result:
    return Result(id=candidate.label or str(candidate.files[0]), status=Status.ERROR, reason=reason)


def _failed(candidate: Candidate, error: Exception) -> list[Examined]:
    return [Examined(unusable(candidate, describe_error(error)), candidate)]


def _examine(asked: Examination, candidate: Candidate) -> list[Examined]:
    """A result for each model: usually one, but files that are only named like shards stand alone."""
    if candidate.error:
        return [Examined(unusable(candidate, candidate.error), candidate)]
    found, covered = [], set[Location]()
    with declaring(asked.plugins):
        for location in candidate.files:
            if location not in covered:
                examined, paths = _examine_file(asked, candidate, location)
                found.append(examined)
                covered.update(paths)
    return found


def _examine_file(asked: Examination, candidate: Candidate, location: Location) -> tuple[Examined, Sequence[Location]]:
    """Also gives the files that the result stands for."""
    name = candidate.label or str(first_shard(location))
    try:
        model = open_model(location)
        return _examine_model(asked, candidate, model), model.paths
    except FormatError as error:
        result = judge_unreadable(error).result(name)
    except Exception as error:
        result = Result(id=name, status=Status.ERROR, reason=describe_error(error))
    return Examined(result, candidate), shard_paths(location)


def _examine_model(asked: Examination, candidate: Candidate, model: Model) -> Examined:
    scope, target = asked.scope, None
    hashing = asked.hashing or (scope.reads_data and candidate.sha256 is not None)
    scans = [scan(file, hashing=True) for file in model.files] if hashing else []
    judgement = judge_model(model, scope, scans)
    if candidate.sha256 and hashing:
        judgement.run([blob_has_its_digest], (model.path.name, candidate.sha256, scans[0].sha256 or ""))
    elif candidate.sha256:
        judgement.block([blob_has_its_digest], "the data was not read")
    if asked.target:
        loading, target = judge_loading(model, scope.kind, asked.target)
        judgement.add(loading)
        for file in model.files:
            file.confirm_unchanged()
    judgement = judgement.with_repairable_marked()
    result = judgement.result(candidate.label or str(model.path), reason=why_unknown(model, scope))
    result = replace(result, size=size_of(model))
    # A store's blobs share a folder, whatever their models.
    is_rung = asked.among_others and result.size and not candidate.label
    rung = rung_of(model, scope.reads_data) if is_rung and scope.profile != SPEC and scope.kind == "model" else None
    stamps = {file.path: file.stamp for file in model.files}
    examined = Examined(result, candidate, Outline.of(model), target=target, rung=rung, stamps=stamps)
    if not asked.hashing:
        return examined
    hashes = tuple((file.path, each.sha256 or "") for file, each in zip(model.files, scans, strict=True))
    of_tensors = {name: each.sha256 for file in scans for name, each in file.tensors.items()}
    return replace(examined, hashes=hashes, digest=model_digest(model, of_tensors))


def why_unknown(model: Model, scope: Scope) -> str | None:
    name = architecture_name(model)
    is_model = scope.profile != SPEC and scope.kind == "model" and role_of(model) == "model"
    if is_model and name and not declaration_of(name):
        return f"architecture '{clip(name, LONGEST_NAME)}' is not one that {DESCRIBES} can load"
    return None
