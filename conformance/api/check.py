"""Judge files, and certify them."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Report, Result, Status
from gguf_conformance.reports.json_format import to_json
from gguf_conformance.reports.model import status_of

from ..baselines.marking import apply_baseline, baseline_info
from ..baselines.waivers import find_waivers
from ..certificates.statement import statement
from ..checking.candidates import Candidate, find_candidates
from ..checking.examine import Examined, Scope, describe, examine
from ..checking.fit import with_fit
from ..compare.source.judge import SourceCheckpoint
from ..container.atomic import atomic_write
from ..errors import ConformanceError
from ..inputs import PathLike, existing_file, expand, names, output_file
from ..reference.convert.conversion import plan_conversion
from ..reporting.verdict import make_report
from ..targets.discovery import find_target
from .executors import executor_for

CHOICES = {"profile": ("llama.cpp", "spec"), "depth": ("header", "data"), "kind": ("model", "vocab")}


def check(
    paths: PathLike | Iterable[PathLike],
    *,
    depth: str = "data",
    kind: str = "model",
    profile: str = "llama.cpp",
    source: PathLike | None = None,
    pre_tokenizer: str | None = None,
    target: str | None = None,
    ignore: str | Iterable[str] = (),
    config: PathLike | None = None,
    certificate: PathLike | None = None,
    strict: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Judge models, and the files that go with them. The arguments are those of the command.

    With `jobs` above 1, a calling script needs the usual `if __name__ == "__main__"` guard.
    """
    asked = {"profile": profile, "depth": depth, "kind": kind}
    for name, value in asked.items():
        if value not in CHOICES[name]:
            raise ConformanceError(f"there is no {name} '{value}'; use {' or '.join(CHOICES[name])}")
    sources = find_candidates(paths)
    checkpoint, notes = None, tuple[str, ...]()
    if source is not None:
        checkpoint = SourceCheckpoint(expand(source).absolute(), pre_tokenizer)
        # An unusable checkpoint is one error before any work.
        notes = plan_conversion(checkpoint.folder, pre_tokenizer=pre_tokenizer).notes
        asked["source"] = checkpoint.folder.resolve().name
    waivers = find_waivers(names(ignore), None if config is None else existing_file(config))
    inputs = [file for each in sources for file in each.files if isinstance(file, Path)]
    inputs += checkpoint.folder.iterdir() if checkpoint else ()
    destination = None if certificate is None else output_file(certificate, [*inputs, config])
    if target is not None and scheduler is None:
        # An unusable target is one error before any work, not one for each file.
        with tempfile.TemporaryDirectory() as scratch:
            find_target(target, Path(scratch))

    scope = Scope(profile, depth, kind, target, hashing=destination is not None, checkpoint=checkpoint)
    examined = list(_examine_all(sources, scope, jobs, scheduler, progress))
    results = [each.result if profile == "spec" else with_fit(each, examined) for each in examined]
    results = [_settle(result) for result in apply_baseline(waivers, results)]
    report = make_report(
        "check",
        results,
        strict=strict,
        scope=asked,
        notes=notes,
        target=next((each.target for each in examined if each.target), None),
        baseline=baseline_info(waivers, results) if waivers.defects else None,
    )
    if destination is None:
        return report
    if report.exit_code:
        return replace(
            report,
            notes=(
                *notes,
                "no certificate was written, since the check did not pass",
            ),
        )
    with atomic_write(destination) as stream:
        stream.write(to_json(statement(report, examined)).encode())
    return report


def _examine_all(
    sources: Sequence[Candidate],
    scope: Scope,
    jobs: int,
    scheduler: str | None,
    progress: Callable[[int, int], None] | None,
) -> Iterator[Examined]:
    with executor_for(min(jobs, len(sources)), scheduler) as executor:
        # A cluster's workers have working folders of their own.
        sent = [_absolute(source) if scheduler else source for source in sources]
        futures = (executor.submit(examine, source, scope) for source in sent)
        for done, (source, future) in enumerate(
            zip(sent, list(futures) if scheduler or jobs > 1 else futures, strict=True), 1
        ):
            try:
                yield from future.result()
            except Exception as error:
                name = source.label or str(source.files[0])
                yield Examined(Result(id=name, status=Status.ERROR, reason=describe(error)), source)
            if progress:
                progress(done, len(sources))


def _absolute(source: Candidate) -> Candidate:
    return replace(source, files=tuple(file.absolute() if isinstance(file, Path) else file for file in source.files))


def _settle(result: Result) -> Result:
    """A model whose architecture is unknown can fail, but cannot pass."""
    if not result.is_judged:
        return result
    status = status_of(result.findings)
    if status is Status.FAIL:
        return replace(result, status=status, reason=None)
    return replace(result, status=Status.UNSUPPORTED if result.reason else status)
