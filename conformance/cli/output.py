"""Write results to the terminal and to files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from gguf_conformance.reports import Report

STDOUT = "-"


def complain(message: str) -> None:
    from gguf_conformance.reports.display import printable

    print(f"gguf-conformance: {printable(message)}", file=sys.stderr)


def say(text: str) -> None:
    """Write to stdout. A reader that has gone, as `head` does, leaves the exit code as it is."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def json_destination(name: str | None, inputs: Iterable[str | None] = ()) -> Path | str | None:
    from ..api.inputs import output_file

    return name if name is None or name == STDOUT else output_file(name, inputs)


def emit(document: Callable[[], str], text: Callable[[], str], destination: Path | str | None) -> None:
    """With JSON on stdout, nothing else goes there."""
    from ..container.atomic import atomic_write

    say(document() if destination == STDOUT else text())
    if isinstance(destination, Path):
        # Renaming over a device, a pipe or a link would replace it.
        is_special = destination.exists() and not destination.is_file()
        with destination.open("wb") if is_special else atomic_write(destination.resolve()) as stream:
            stream.write(document().encode())


def finish(report: Report, destination: Path | str | None, verbose: bool) -> NoReturn:
    from gguf_conformance.reports.text import render

    for note in report.notes if destination == STDOUT else ():
        complain(note)
    emit(report.to_json, lambda: render(report, verbose=verbose), destination)
    raise typer.Exit(report.exit_code)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
