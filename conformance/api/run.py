"""Run suites against a target."""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from gguf_conformance.reports import CaseId, Report, SelectionInfo

from ..baselines.expectations import Expectations
from ..checking.files_read import target_files
from ..errors import ConformanceError
from ..inputs import PathLike, expand, model_files, names, paths_of
from ..outputs import output_folder, require_separate
from ..plugin_loading import plugged_in
from ..processes.pools import usable_cores
from ..reporting.gaps import gaps_in
from ..reporting.shards import parse_shard
from ..reporting.verdict import make_report
from ..suites.agenda import agenda, digest_of, idle_suites
from ..suites.bench import Settings
from ..suites.catalogue import choose_suites, covers, suites_for
from ..suites.runner import run_work
from ..suites.selection import Selection
from ..targets.choice import choose_target, on_device
from ..targets.target import Target


def run(
    *,
    target: str | Target | None = None,
    device: str | None = None,
    suites: str | Iterable[str] = (),
    architectures: str | Iterable[str] = (),
    cases: str | Iterable[str] = (),
    models: PathLike | Iterable[PathLike] = (),
    quick: bool = False,
    converter: str | None = None,
    tokenizer: PathLike | None = None,
    plugins: PathLike | Iterable[PathLike] = (),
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
    """Run suites on the generated models, or on `models`. The arguments are those of the command."""
    paths, named = model_files(models), names(suites)
    chosen = choose_suites(named, own_models=bool(paths), converter=bool(converter))
    needs = [each for suite in chosen for each in suite.needs]
    if (converter or tokenizer) and not any(suite.tests_a_converter for suite in chosen):
        raise ConformanceError("--converter and --tokenizer are for the convert suite; add --suite convert")
    if not 0 < timeout <= 1e6 or jobs < 1:
        raise ConformanceError("jobs must be at least 1, and the timeout above 0 and at most 1000000 seconds")
    if quick and paths:
        raise ConformanceError("--quick chooses among the generated models; leave it out with --model")
    if shard and write_baseline:
        raise ConformanceError("a baseline needs the whole run; leave out --shard")
    number, count = parse_shard(shard) if shard is not None else (1, 1)
    plugin_files = paths_of(plugins)
    # A baseline may be brought up to date in place, so it is not among these.
    require_separate([write_baseline], [against, *paths, *plugin_files, *target_files(target, converter, tokenizer)])
    expected = Expectations.read(baseline, against, write_baseline)
    keep_in = None if keep is None else output_folder(keep)
    lent = None if tokenizer is None else expand(tokenizer)

    with plugged_in(plugin_files) as plugged, tempfile.TemporaryDirectory(prefix="gguf-conformance-") as scratch:
        found, notes = choose_target(
            target,
            converter,
            needs,
            Path(scratch),
            may_fall_back=not (expected.is_gate or strict or device is not None),
        )
        found = found if device is None else on_device(found, device)
        chosen = chosen if named else suites_for(found, chosen)
        selection = Selection(found, names(architectures), names(cases), paths, lent, quick)
        # The user's own models may be large, so they take turns, and each gets every core.
        settings = Settings(found, Path(scratch), timeout, usable_cores() if paths else 1, hashes, keep_in)
        work = agenda(chosen, selection)
        results = run_work(work[number - 1 :: count], settings, 1 if paths else jobs, progress)

    order = [suite.name for suite in chosen]
    results.sort(key=lambda result: order.index(CaseId.parse(result.id).suite))
    ran_all = None if paths else partial(covers, chosen if count == 1 else [], selection)
    marked = expected.judge(results, found.info, ran_all)
    asked = SelectionInfo(
        digest=digest_of(work),
        suites=tuple(named),
        architectures=tuple(selection.architectures),
        cases=tuple(selection.cases),
        models=tuple(map(str, paths)),
        quick=quick,
    )
    shards = (f"{number}/{count}",) if count > 1 else ()
    gaps = gaps_in(marked.results, asked, shards)
    idle = [f"the selection leaves no case of the suite {name}" for name in idle_suites(named, work)]
    return make_report(
        "run",
        marked.results,
        strict=strict,
        has_gaps=bool(gaps),
        target=found.info,
        converter=found.converter.info if found.converter and found.converter.info != found.info else None,
        plugins=plugged,
        baseline=marked.baseline,
        gate=expected.given,
        labels=marked.labels,
        selection=asked,
        notes=(*gaps, *notes, *idle, *marked.notes),
        shards=shards or None,
    )
