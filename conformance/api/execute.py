"""Run jobs, here or on a pool of processes that each keep a worker alive."""

import atexit
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from gguf_conformance.reports import Result

from ..reference.pool import ProcessPool
from ..suites.jobs import Job, Settings, run_job
from ..targets.worker import Worker

# Starting a process costs about as much as this many tiny models.
_JOBS_WORTH_A_PROCESS = 12

_own: tuple[Settings, Worker]


def execute(jobs: Sequence[Job], settings: Settings, processes: int) -> Iterator[list[Result]]:
    """Each job's results, in order."""
    processes = min(processes, len(jobs) // _JOBS_WORTH_A_PROCESS)
    if processes <= 1:
        with closing(settings.target.worker()) as worker:
            yield from (run_job(job, settings, worker) for job in jobs)
        return
    with ProcessPool(processes, partial(_start, settings)) as pool:
        yield from pool.map(_run, jobs)


def _start(settings: Settings) -> None:
    global _own
    _own = settings, settings.target.worker()
    atexit.register(_own[1].close)


def _run(job: Job) -> list[Result]:
    return run_job(job, *_own)
