"""Run cases, here or in processes that each keep a worker alive."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from gguf_conformance.reports import Result, Status

from ..architectures.registry import declaring, describe_error
from ..processes.ordered import ordered_map
from ..processes.pools import Processes
from ..rules.judgement import Judgement
from .agenda import Job
from .bench import Bench, Settings
from .suite import Case, Unsupported, Unusable

# Starting a process costs about as much as this many tiny models.
_COST_OF_A_PROCESS = 12


def run_work(
    work: Sequence[Job | Result],
    settings: Settings,
    processes: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> list[Result]:
    """The jobs' results in order, and then those that were already settled."""
    jobs = [each for each in work if isinstance(each, Job)]
    pool = Processes(min(processes, len(jobs), sum(job.cost for job in jobs) // _COST_OF_A_PROCESS))
    results = []
    # Results are small, and a slow job should not leave the other processes idle.
    with closing(ordered_map(_Runner(settings), jobs, pool, ahead=len(jobs))) as finished:
        for done, each in enumerate(finished, 1):
            results += each
            if progress:
                progress(done, len(jobs))
    return results + [each for each in work if isinstance(each, Result)]


class _Runner(AbstractContextManager["_Runner"]):
    def __init__(self, settings: Settings) -> None:
        self.settings, self.worker = settings, settings.target.worker()

    def __exit__(self, *_: object) -> None:
        self.worker.close()

    def __call__(self, job: Job) -> list[Result]:
        with (
            declaring(self.settings.plugins),
            tempfile.TemporaryDirectory(dir=self.settings.scratch, ignore_cleanup_errors=True) as root,
        ):
            bench = Bench(self.settings, self.worker, Path(root, "case"), Path(root, "shared"))
            bench.shared.mkdir()
            return [_run_case(case, judge, bench) for case, judge in job.cases]


def _run_case(case: Case, judge: Callable[[Any, Bench], Judgement], bench: Bench) -> Result:
    name, settings = str(case.id), bench.settings
    try:
        bench.folder.mkdir()
        result = judge(case, bench).result(name, with_hashes=settings.hashes)
    except Unsupported as reason:
        result = Result(id=name, status=Status.UNSUPPORTED, reason=str(reason))
    except Unusable:
        raise
    except Exception as error:
        bench.worker.close()
        result = Result(id=name, status=Status.ERROR, reason=describe_error(error))
    if settings.keep and result.status is Status.FAIL:
        result = replace(result, kept=str(_keep(case, bench, settings.keep)))
    shutil.rmtree(bench.folder, ignore_errors=True)
    return result


def _keep(case: Case, bench: Bench, root: Path) -> Path:
    # The architecture's name may come from a user's file.
    *parents, last = case.kept_under
    folder = root.joinpath(*(re.sub(r"^\.|[^\w.-]", "_", name) for name in parents), last)
    for files in (bench.shared, bench.folder):
        shutil.copytree(files, folder, dirs_exist_ok=True)
    return folder
