"""The command line. Until `main` has taken the signals, Ctrl-C prints a traceback, so next to nothing is imported."""

import gc
import io
import os
import sys

from ..errors import ConformanceError, DamagedFile, describe
from .stopping import Stop


def __getattr__(name: str) -> object:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .commands import app

    return app


def main() -> None:
    stop = Stop()
    try:
        with stop:
            _run(stop)
    except BaseException:
        # An import that is cut short may raise an error of its own in place of ours.
        if stop.signal is None:
            raise
    finally:
        # Spares the exit a search for garbage.
        gc.freeze()
    if stop.signal is not None:
        stop.announce()
        sys.exit(128 + stop.signal)


def _run(stop: Stop) -> None:
    # At the default, a tenth of the start-up goes on looking for garbage among imports.
    gc.set_threshold(20_000)
    # We call no BLAS. Without this, importing numpy starts a thread and reserves memory for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    from .commands import app
    from .output import complain

    try:
        app(prog_name="gguf-conformance")
    except Exception as error:
        is_expected = isinstance(error, ConformanceError | OSError | MemoryError)
        if stop.signal is not None or (not is_expected and os.environ.get("GGUF_CONFORMANCE_DEBUG")):
            raise
        advice = "set GGUF_CONFORMANCE_DEBUG=1 for a traceback"
        complain(describe(error) if is_expected else f"internal error ({describe(error)}); {advice}")
        sys.exit(1 if isinstance(error, DamagedFile) else 2)
