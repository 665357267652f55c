"""Run suites against a target."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Report, Result, Status

from ..baselines.expectations import Expectations
from ..errors import ConformanceError
from ..inputs import PathLike, expand, model_files, names
from ..reference.pool import usable_cores
from ..reporting.stored import parse_shard
from ..reporting.verdict import make_report
from ..suites import QUICK_SUITES, SUITES
from ..suites.convert import CONVERT
from ..suites.jobs import Job, Settings
from ..suites.reject import REJECT
from ..suites.selection import Selection, matches, suites_of
from ..targets.discovery import LLAMA_CPP_PYTHON, REFERENCE, NotInstalled, find_target
from ..targets.target import Target
from .execute import execute
from .run_convert import choose_converter, convert_results


def run(
    *,
    target: str | Target | None = None,
    suites: str | Iterable[str] = (),
    architectures: str | Iterable[str] = (),
    cases: str | Iterable[str] = (),
    models: PathLike | Iterable[PathLike] = (),
    converter: str | None = None,
    tokenizer: PathLike | None = None,
    baseline: PathLike | None = None,
    against: PathLike | None = None,
    write_baseline: PathLike | None = None,
    shard: str | None = None,
    strict: bool = False,
    keep: PathLike | None = None,
    hashes: bool = False,
    jobs: int = 1,
    timeout: float = 60.0,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Run suites on the generated models, or on `models`. The arguments are those of the command.

    With `jobs` above 1, a calling script needs the usual `if __name__ == "__main__"` guard.
    """
    paths = model_files(models)
    chosen = names(suites) or ([CONVERT] if converter else list(QUICK_SUITES if paths else SUITES))
    if unknown := [suite for suite in chosen if suite not in (*SUITES, CONVERT)]:
        raise ConformanceError(f"there is no suite '{unknown[0]}'; the suites are {', '.join(SUITES)} and {CONVERT}")
    if not 0 < timeout <= 1e6 or jobs < 1:
        raise ConformanceError("jobs must be at least 1, and the timeout above 0 and at most 1000000 seconds")
    if paths and REJECT in chosen:
        raise ConformanceError("the reject suite uses the fault corpus, so it cannot take --model")
    if shard and write_baseline:
        raise ConformanceError("a baseline needs the whole run; leave out --shard")
    number, count = parse_shard(shard) if shard is not None else (1, 1)
    shards = (f"{number}/{count}",) if count > 1 else None
    expected = Expectations.read(baseline, against, write_baseline)
    keep_in = None if keep is None else expand(keep)
    if keep_in:
        keep_in.mkdir(parents=True, exist_ok=True)
    if CONVERT in chosen or converter or tokenizer:
        if chosen != [CONVERT] or paths:
            raise ConformanceError(
                "--converter and --tokenizer are for the convert suite, which runs alone, without --model"
            )
        tested = choose_converter(converter, target)
        results = convert_results(
            tested,
            names(architectures),
            names(cases),
            tokenizer=None if tokenizer is None else expand(tokenizer),
            share=slice(number - 1, None, count),
            keep=keep_in,
            jobs=jobs,
            timeout=timeout,
            progress=progress,
        )
        judged, known = expected.judge(results, tested.info, lambda glob: False)
        return make_report("run", judged, strict=strict, target=tested.info, baseline=known, shards=shards)

    with tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
        found, notes = _choose_target(target, Path(scratch), may_fall_back=not (expected.is_gate or strict))
        chosen = chosen if names(suites) else suites_of(found, chosen)
        if not chosen:
            raise ConformanceError(
                f"{found.info.name} has no command for these suites; a converter needs --suite convert"
            )
        selection = Selection(found, chosen, names(architectures), names(cases))
        work = list(selection.own(paths) if paths else selection.generated())
        if not work:
            raise ConformanceError("nothing matches the selection; see `gguf-conformance list cases`")
        threads = usable_cores() if paths else 1
        settings = Settings(found, Path(scratch), timeout, threads, hashes, keep_in is not None)
        results = _results(work[number - 1 :: count], settings, 1 if paths else jobs, progress)
        results.sort(key=lambda result: chosen.index(result.id.partition("/")[0]))
        ran_all = None if paths else lambda glob: count == 1 and _ran_all(selection, glob)
        judged, known = expected.judge(results, found.info, ran_all)
        if keep_in:
            judged = [_keep(result, keep_in) for result in judged]
    return make_report("run", judged, strict=strict, target=found.info, baseline=known, notes=notes, shards=shards)


def _choose_target(target: str | Target | None, scratch: Path, may_fall_back: bool) -> tuple[Target, tuple[str, ...]]:
    if isinstance(target, Target):
        return target, ()
    try:
        return find_target(LLAMA_CPP_PYTHON if target is None else target, scratch), ()
    except NotInstalled as error:
        # A gate that fell back would pass without testing anything.
        if target is not None or not may_fall_back:
            raise
        note = f"{error}. Falling back to the reference saver, a self-check that says nothing about llama.cpp."
        return find_target(REFERENCE, scratch), (note,)


def _results(
    work: Sequence[Job | Result], settings: Settings, processes: int, progress: Callable[[int, int], None] | None
) -> list[Result]:
    jobs = [each for each in work if isinstance(each, Job)]
    results = []
    for done, finished in enumerate(execute(jobs, settings, processes), 1):
        results += finished
        if progress:
            progress(done, len(jobs))
    return results + [each for each in work if isinstance(each, Result)]


def _ran_all(selection: Selection, glob: str) -> bool:
    """Whether the selection certainly holds every case that a baseline's glob can match."""
    suite, architecture, *_ = (*glob.split("/"), "*")
    has_suite = suite in selection.suites or len(selection.suites) == len(SUITES)
    is_literal = not set(architecture) & set("*?[")
    has_architecture = not selection.architectures or (is_literal and matches(architecture, selection.architectures))
    return has_suite and has_architecture and not selection.cases


def _keep(result: Result, keep_in: Path) -> Result:
    """Copy a failed case's files to a folder named for it."""
    if result.kept is None or result.status not in (Status.FAIL, Status.KNOWN):
        return replace(result, kept=None)
    _, architecture, variant, *_ = result.id.split("/")
    # The architecture's name may come from a user's file.
    folder = keep_in / re.sub(r"^\.|[^\w.-]", "_", architecture) / variant
    folder.mkdir(parents=True, exist_ok=True)
    for file in Path(result.kept).iterdir():
        shutil.move(file, folder / file.name)
    return replace(result, kept=str(folder))
