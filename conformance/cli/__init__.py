"""The command line. Commands import the library when they run, so that `--help` is quick."""

import gc
import io
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from ..errors import ConformanceError, DamagedFile
from ..version import VERSION
from . import check, convert, diff, explain, generate, inspect, listing, report, rewrite, run, verify
from .output import complain

app = typer.Typer(
    help="A conformance suite for GGUF models and for the programs that read and write them.",
    epilog="Exit 0: conforms. Exit 1: does not conform. Exit 2: could not do the job.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(check.check)
app.command()(verify.verify)
app.command()(diff.diff)
app.command()(report.report)
app.command()(generate.generate)
app.command()(convert.convert)
app.command()(rewrite.quantize)
app.command()(rewrite.split)
app.command()(rewrite.merge)
app.command()(rewrite.hybrid)
app.command()(inspect.inspect)
app.command()(explain.explain)
app.command("list")(listing.listing)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gguf-conformance {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


class _Stopped(BaseException):
    """A signal asked us to stop. Unlike `KeyboardInterrupt`, typer does not turn it into a silent exit."""


# Windows has no SIGHUP.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _stop(number: int, _: object) -> NoReturn:
    """Unwind, so that workers and temporary files are cleaned up. A second signal must not cut that short."""
    for each in _STOP_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise _Stopped(signal.Signals(number))


def main() -> None:
    # At the default, a tenth of the start-up goes on looking for garbage among imports.
    gc.set_threshold(20_000)
    # We call no BLAS. Without this, importing numpy starts a thread and reserves memory for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        for number in _STOP_SIGNALS:
            # As under nohup.
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, _stop)
        app(prog_name="gguf-conformance")
    except _Stopped as stopped:
        complain(f"interrupted by {stopped.args[0].name}")
        sys.exit(128 + stopped.args[0])
    except MemoryError:
        complain("out of memory")
        sys.exit(2)
    except ConformanceError as error:
        complain(str(error))
        sys.exit(1 if isinstance(error, DamagedFile) else 2)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(2)
    except Exception as error:
        if os.environ.get("GGUF_CONFORMANCE_DEBUG"):
            raise
        complain(f"internal error ({type(error).__name__}: {error}); set GGUF_CONFORMANCE_DEBUG=1 for a traceback")
        sys.exit(2)
    finally:
        # Spares the exit a search for garbage.
        gc.freeze()
