"""The `edit` command."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from .options import Plugins
from .output import complain, progress_bar, say, tell_written
from .rewrite import Force, In

Texts = list[str] | None


def _repeatable(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=f"{text} Repeatable.")


def edit(
    source: In,
    out: Annotated[str, Argument(metavar="OUT", help="The file to write, or the shards' name; - is stdout.")],
    values: Annotated[
        Texts, _repeatable("--set", "KEY=VALUE", "Set a key. KEY:TYPE adds an unknown one; KEY[N] is one entry.")
    ] = None,
    files: Annotated[
        Texts, _repeatable("--set-file", "KEY=FILE", "Set a key from a file, such as a chat template.")
    ] = None,
    unset: Annotated[Texts, _repeatable("--unset", "KEY", "Remove a key.")] = None,
    token_text: Annotated[Texts, _repeatable("--token-text", "TOKEN=TEXT", "TOKEN is an id, or its text.")] = None,
    token_type: Annotated[
        Texts, _repeatable("--token-type", "TOKEN=TYPE", "normal, unknown, control, user_defined, unused or byte.")
    ] = None,
    drop_tensor: Annotated[Texts, _repeatable("--drop-tensor", "GLOB", "Leave tensors out.")] = None,
    rename_tensor: Annotated[Texts, _repeatable("--rename-tensor", "OLD=NEW", "Rename a tensor.")] = None,
    allow_errors: Annotated[bool, Option("--allow-errors", help="Write even if the edit adds an error.")] = False,
    strict: Annotated[bool, Option("--strict", help="Refuse an edit that adds a warning, too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the changes, and write nothing.")] = False,
    force: Force = False,
    plugin: Plugins = None,
) -> None:
    """Change a model's keys, tokens or tensors, unless that adds an error."""
    from gguf_conformance.reports.display import printable

    from ..api import edit as api

    with progress_bar("writing") as progress:
        report = api.edit(
            source,
            out,
            set=values or (),
            set_file=files or (),
            unset=unset or (),
            token_text=token_text or (),
            token_type=token_type or (),
            drop_tensor=drop_tensor or (),
            rename_tensor=rename_tensor or (),
            allow_errors=allow_errors,
            strict=strict,
            dry_run=dry_run,
            force=force,
            plugins=plugin or (),
            progress=progress,
        )
    if report.exit_code:
        for note in report.notes:
            complain(note)
        raise typer.Exit(report.exit_code)
    if dry_run:
        lines = [*(f"would write {result.id}" for result in report.results), *report.notes]
        say("".join(f"{printable(line)}\n" for line in lines))
    else:
        tell_written(report, out)
