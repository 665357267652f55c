"""No process outlives the command that started it, and one that is killed is reported."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.waiting import PATIENCE, is_gone, wait_until


@pytest.fixture
def stuck(place, shards, tmp_path):
    """Starts a command whose target never answers. Gives it and its descendants, once every job is waiting."""
    started, family = tmp_path / "started", []
    started.mkdir()
    load = ["sh", "-c", 'touch "$0/$$"; exec sleep 600', str(started), "{model}"]
    convert = [*load[:-1], "{source}", "{out}"]
    (tmp_path / "target.toml").write_text(f"[commands]\nload = {json.dumps(load)}\nconvert = {json.dumps(convert)}")
    subjects = {
        "run": ["run", "--suite", "reject", "--timeout", "600"],
        "converters": ["run", "--suite", "convert", "--timeout", "600"],
        "check": ["check", place.model, shards[0]],
    }

    def start(name, jobs):
        options = ["--target", tmp_path / "target.toml", "--jobs", jobs, "--json", place.out / "report.json"]
        words = [sys.executable, "-m", "gguf_conformance", *map(str, [*subjects[name], *options])]
        process = subprocess.Popen(
            words,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell ignores Ctrl-C in what it runs in the background.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        family.append(psutil.Process(process.pid))
        wait_until(lambda: len(list(started.iterdir())) == jobs or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        family.extend(family[0].children(recursive=True))
        return process, family[1:]

    yield start
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("job", "jobs", "send", "number"),
    [
        ("run", 2, os.killpg, signal.SIGINT),
        slow("run", 1, os.kill, signal.SIGTERM),
        slow("converters", 1, os.kill, signal.SIGTERM),
        slow("converters", 2, os.killpg, signal.SIGINT),
        slow("check", 2, os.killpg, signal.SIGTERM),
    ],
)
def test_a_signal_stops_busy_workers_and_their_programs(stuck, place, job, jobs, send, number):
    process, descendants = stuck(job, jobs)
    send(process.pid, number)
    assert process.communicate(timeout=PATIENCE)[1] == f"gguf-conformance: interrupted by {number.name}\n"
    assert (process.returncode, place.leftovers) == (128 + number, [])
    wait_until(lambda: all(map(is_gone, descendants)))


@pytest.mark.parametrize("jobs", [1, slow(2)])
def test_nothing_outlives_a_command_that_is_killed(stuck, jobs):
    process, descendants = stuck("run", jobs)
    process.kill()
    assert process.communicate(timeout=PATIENCE) == ("", "")
    wait_until(lambda: all(map(is_gone, descendants)))


@pytest.mark.slow
@pytest.mark.parametrize("job", ["run", "check"])
def test_killed_workers_are_reported_and_leave_nothing(stuck, place, job):
    process, descendants = stuck(job, 2)
    for child in psutil.Process(process.pid).children():
        if child.children():
            child.kill()
    said = "".join(process.communicate(timeout=PATIENCE))
    assert (process.returncode, "a worker process was killed" in said, "Traceback" in said) == (2, True, False)
    assert list(place.scratch.iterdir()) == []
    wait_until(lambda: all(map(is_gone, descendants)))
