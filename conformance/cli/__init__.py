"""The command line. Commands import the library when they run, so that `--help` is quick."""

import io
import os
import signal
import sys
from typing import Annotated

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


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # As an interrupt, so that workers and temporary files are cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="gguf-conformance")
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
