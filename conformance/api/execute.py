"""Run jobs, here or on a pool of processes that each keep a worker alive."""

import atexit
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing

from gguf_conformance.reports import Result

from ..errors import ConformanceError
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
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start, (settings,))
    try:
        yield from pool.map(_run, jobs)
    except BrokenProcessPool:
        raise ConformanceError("a process of the suite was killed, perhaps for memory; try --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(settings: Settings) -> None:
    global _own
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _own = settings, settings.target.worker()
    atexit.register(_own[1].close)


def _run(job: Job) -> list[Result]:
    return run_job(job, *_own)
