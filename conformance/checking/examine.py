"""Check one candidate. This is the unit of work that an executor runs, so it takes and returns plain data."""

import gc
import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from gguf_conformance.reports import Result, Severity, Status, TargetInfo
from gguf_conformance.reports.model import status_of

from ..architectures.registry import DESCRIBES, architecture_name, architectures
from ..architectures.slot import significant
from ..compare.source.judge import SourceCheckpoint, judge_against
from ..container import FormatError, Model, open_model
from ..container.layout import ALIGNMENT_KEY
from ..container.model import SPLIT_KEYS, shard_paths
from ..container.remote import Location
from ..container.scan import FileScan, scan
from ..errors import ConformanceError
from ..rules.companions import Outline, role_of
from ..rules.judge import Judgement, judge, judge_files, judge_format
from ..rules.rule import Problem, rule
from ..rules.unreadable import judge_unreadable
from ..suites.jobs import Job, Settings, run_job
from ..suites.selection import Selection
from ..suites.trial import target_loads_the_model
from ..targets.discovery import find_target
from ..targets.rendering import head_start, render_template
from .candidates import Candidate

_LOAD_TIMEOUT = 60.0
_LARGE_HEADER = 1 << 20


@dataclass(frozen=True)
class Scope:
    profile: str
    depth: str
    kind: str
    target: str | None
    # Take the hashes that a certificate needs.
    hashing: bool
    checkpoint: SourceCheckpoint | None = None


@dataclass(frozen=True)
class Examined:
    result: Result
    candidate: Candidate
    outline: Outline | None = None
    # With `hashing`: each file's SHA-256, and the model's digest.
    hashes: tuple[tuple[Location, str], ...] = ()
    digest: str | None = None
    target: TargetInfo | None = None


@rule("store.digest", Severity.ERROR)
def blob_has_its_digest(digests: tuple[str, str, str]) -> Iterator[Problem]:
    """A blob in Ollama's store has the SHA-256 that its manifest gives."""
    name, expected, actual = digests
    if expected != actual:
        yield Problem(name, expected, actual, "the blob has changed since it was stored; pull the model again")


def examine(candidate: Candidate, scope: Scope) -> list[Examined]:
    """A result for each model: usually one, but files that are only named like shards stand alone."""
    found, covered = [], set[Location]()
    for location in candidate.files:
        if location in covered:
            continue
        name = candidate.label or str(shard_paths(location)[0])
        try:
            with head_start() if scope.profile != "spec" and _is_large(location) else nullcontext():
                model = open_model(location)
                covered.update(model.paths)
                found.append(_examine(model, candidate, scope))
            if model.files[0].data_start > _LARGE_HEADER:
                # A vocabulary is held by a cycle of so few objects that the collector would let many pile up.
                del model
                gc.collect()
            continue
        except FormatError as error:
            result = Result(id=name, status=Status.FAIL, findings=tuple(judge_unreadable(error)))
        except Exception as error:
            result = Result(id=name, status=Status.ERROR, reason=describe(error))
        covered.update(shard_paths(location))
        found.append(Examined(result, candidate))
    return found


def _is_large(location: Location) -> bool:
    return isinstance(location, Path) and location.stat().st_size > _LARGE_HEADER


def describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ConformanceError | OSError) else f"{type(error).__name__}: {error}"


def _examine(model: Model, candidate: Candidate, scope: Scope) -> Examined:
    reads_data = scope.depth == "data" and scope.profile != "spec"
    hashing = scope.hashing or (reads_data and candidate.sha256 is not None)
    scans = [scan(file, hashing=hashing) for file in model.files] if reads_data or hashing else []
    if scope.profile == "spec":
        judgement = judge_format(model)
    else:
        tensors = {name: each for file in scans for name, each in file.tensors.items()} if reads_data else None
        judgement = judge(model, as_vocabulary=scope.kind == "vocab", scans=tensors, render=render_template)
    if candidate.sha256 and hashing:
        judgement.run([blob_has_its_digest], (model.path.name, candidate.sha256, scans[0].sha256 or ""))
    counts = None
    if scope.checkpoint:
        counts = judge_against(
            scope.checkpoint, model, judgement, reads_data=reads_data, vocabulary=scope.kind == "vocab"
        )
    target = _load(model, scope, judgement) if scope.target else None

    name, is_model = (
        architecture_name(model),
        scope.profile != "spec" and scope.kind == "model" and role_of(model) == "model",
    )
    is_unknown = is_model and name and name not in architectures()
    result = Result(
        id=candidate.label or str(model.path),
        status=status_of(judgement.findings),
        reason=f"architecture '{name}' is not one that {DESCRIBES} can load" if is_unknown else None,
        findings=tuple(judgement.findings),
        blocked=judgement.blocked or None,
        tensors=counts,
    )
    examined = Examined(result, candidate, Outline.of(model), target=target)
    if not scope.hashing:
        return examined
    hashes = tuple((file.path, each.sha256 or "") for file, each in zip(model.files, scans, strict=True))
    return replace(examined, hashes=hashes, digest=_model_digest(model, scans))


def _load(model: Model, scope: Scope, judgement: Judgement) -> TargetInfo:
    """Add what the `load` suite finds, in the model's first mode."""
    assert scope.target is not None
    with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
        target = find_target(scope.target, Path(scratch))
        if not isinstance(model.path, Path):
            reason = "a target loads local files only"
        elif role_of(model) != "model" or scope.kind != "model":
            reason = "the file is not a model that can be loaded on its own"
        elif judge_files(model).findings or not architecture_name(model):
            reason = "the container is damaged"
        else:
            work = next(Selection(target, ["load"]).own([model.path]))
            if isinstance(work, Job):
                with closing(target.worker()) as worker:
                    [work] = run_job(
                        replace(work, runs=work.runs[:1]), Settings(target, Path(scratch), _LOAD_TIMEOUT), worker
                    )
            if work.status is Status.ERROR:
                raise ConformanceError(work.reason)
            judgement.findings += work.findings
            if work.is_judged:
                return target.info
            judgement.findings += target_loads_the_model.report([Problem("load", "success", "refused", work.reason)])
            return target.info
    judgement.block([target_loads_the_model], reason)
    return target.info


def _model_digest(model: Model, scans: list[FileScan]) -> str:
    """Over the keys and tensors sorted by name, without the keys that only describe the files' layout."""
    hashes = {name: each.sha256 for file in scans for name, each in file.tensors.items()}
    digest = hashlib.sha256()
    for name, value in sorted(model.metadata.items()):
        if name != ALIGNMENT_KEY and name not in SPLIT_KEYS:
            digest.update(_line("key", name, value.type_label, value.plain()))
    for name, tensor in sorted(model.tensors.items()):
        digest.update(_line("tensor", name, tensor.type_name, significant(tensor.shape), hashes.get(name)))
    return digest.hexdigest()


def _line(*fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
