"""The commands. They import the library when they run, so that `--help` is quick."""

from typing import Annotated

import typer

from ..version import VERSION
from . import check, convert, diff, edit, explain, generate, inspect, listing, repair, report, rewrite, run, verify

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
app.command()(repair.repair)
app.command()(verify.verify)
app.command()(edit.edit)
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
