"""The worker and the ordered map. tests/robustness/test_processes.py stops whole commands."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import count

import psutil
import pytest

from gguf_conformance import ConformanceError
from gguf_conformance.architectures import KeyFault
from gguf_conformance.processes.ordered import ordered_map
from gguf_conformance.processes.pools import Processes, Threads
from gguf_conformance.processes.worker import Died, TimedOut, Worker
from tests.support.jobs import Counting, act, pid_after
from tests.support.waiting import is_gone, wait_until

POOLS = [Threads(1), Threads(3), Processes(1), Processes(2), Processes(2, joins_in=True)]
every_pool = pytest.mark.parametrize("pool", POOLS, ids=repr)


@every_pool
def test_results_keep_the_order_of_the_items(pool):
    items = [(time.sleep, 0.2), *((abs, -number) for number in range(9))]
    assert list(ordered_map(act, items, pool, ahead=4)) == [None, *range(9)]


@every_pool
def test_only_so_many_items_are_taken_ahead(pool):
    endless = count()
    with closing(ordered_map(abs, endless, pool, ahead=3)) as results:
        assert [next(results), next(results), next(endless)] == [0, 1, 5]


@every_pool
def test_an_error_ends_the_map_as_itself(pool):
    with pytest.raises(ValueError, match="invalid literal"):
        list(ordered_map(int, ["1", "x"], pool, ahead=2))


def test_a_process_that_dies_costs_only_its_own_item():
    items = [(os.getpid,), (signal.raise_signal, signal.SIGKILL), (time.sleep, 0.2), (os.getpid,), (os.getpid,)]
    first, lost, slept, *rest = ordered_map(act, items, Processes(2), ahead=9, recover=lambda item, error: error)
    assert (type(lost), "was killed" in str(lost), slept) == (ConformanceError, True, None)
    assert [psutil.pid_exists(each) for each in (first, *rest)] == [False] * 3


def test_each_process_keeps_its_function():
    seen = list(ordered_map(Counting(), range(12), Processes(2), ahead=12))
    for process in {pid for pid, _ in seen}:
        calls = sorted(number for pid, number in seen if pid == process)
        assert calls == list(range(1, len(calls) + 1))
    assert os.getpid() not in dict(seen)


def test_this_process_can_be_one_of_the_workers():
    pids = set(ordered_map(pid_after, [0.1] * 6, Processes(2, joins_in=True), ahead=6))
    assert (len(pids), os.getpid() in pids) == (2, True)


def test_a_script_needs_no_main_guard(tmp_path):
    script = "from gguf_conformance import run\nprint(run(target='reference', suites='reject', jobs=2).exit_code)"
    (tmp_path / "script.py").write_text(script)
    assert subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True).stdout == "0\n"


def test_a_worker_starts_again_after_a_crash_or_a_hang():
    with closing(Worker("tests.support.jobs:Acting")) as worker:
        with pytest.raises(Died, match="SIGSEGV"):
            worker.call("act", (signal.raise_signal, signal.SIGSEGV))
        with pytest.raises(TimedOut, match=r"no answer in 0\.2 s"):
            worker.call("act", (time.sleep, 60), timeout=0.2)
        assert (worker.call("act", (os.write, 1, b"noise")), worker.output) == (5, "noise")


def test_an_error_that_cannot_be_unpickled_keeps_its_words():
    with closing(Worker("tests.support.jobs:Acting")) as worker, pytest.raises(RuntimeError, match="KeyFault: a: b"):
        worker.call("fail", KeyFault, "value", "a", "b", "c")


# As on macOS, where input that waits to be read ends a poll for a hang-up.
RESTLESS_POLL = """
import select
class Poll:
    def register(self, *_): pass
    def poll(self, *_): return [(0, select.POLLIN)]
select.poll = Poll
"""
KILLED_IN_A_CALL = """
import os, subprocess
from gguf_conformance.processes.worker import Worker
worker = Worker("tests.support.jobs:Acting")
print(worker.call("act", (os.getpid,)), flush=True)
worker.call("act", (subprocess.call, ["sh", "-c", f"kill -9 {os.getpid()}; exec sleep 600"]))
"""


def test_a_worker_ends_with_its_parent_and_no_sooner_whatever_poll_does(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(RESTLESS_POLL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    parent = subprocess.run([sys.executable, "-c", KILLED_IN_A_CALL], capture_output=True, text=True)
    assert (parent.returncode, parent.stderr) == (-signal.SIGKILL, "")
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int(parent.stdout))
        wait_until(lambda: is_gone(worker))
