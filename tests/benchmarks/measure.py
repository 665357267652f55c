"""Time a command, and weigh its processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Cost:
    # One for each round.
    seconds: tuple[float, ...]
    mebibytes: float

    def __str__(self):
        return f"{statistics.median(self.seconds):.2f} s, {self.mebibytes:.0f} MiB"

    def time_ratio(self, base):
        """The median over the rounds, with their range."""
        ratios = [own / other for own, other in zip(self.seconds, base.seconds, strict=True)]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def ours(*arguments):
    return [os.path.join(os.path.dirname(sys.executable), "gguf-conformance"), *arguments]


def _resident_bytes(pid):
    total = 0
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_info().rss
    return total


def _run(command, out, *, watched):
    """Seconds, and if `watched` the peak of all the command's processes together. `out` is emptied first."""
    for path in out.iterdir():
        path.unlink()
    # Otherwise this run would pay for writing out the last one's files.
    os.sync()
    with tempfile.TemporaryFile() as log:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=out)
        while watched and process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(_POLL_SECONDS)
        code = process.wait()
        seconds = time.perf_counter() - started
        if code:
            log.seek(0)
            raise SystemExit(f"{command} exited with {code}:\n{log.read()[-2000:].decode(errors='replace')}")
    return seconds, peak


def measure(commands, out, repeats):
    """A watched run of each, which also warms the page cache; then timed runs that take turns."""
    peaks = [_run(command, out, watched=True)[1] for command in commands]
    rounds = [[_run(command, out, watched=False)[0] for command in commands] for _ in range(repeats)]
    times = zip(*rounds, strict=True)
    return [Cost(seconds, peak / 2**20) for seconds, peak in zip(times, peaks, strict=True)]
