"""Write results to the terminal and to files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

import typer

from ..errors import ConformanceError

if TYPE_CHECKING:
    from gguf_conformance.reports import Report

STDOUT = "-"


def complain(message: str) -> None:
    from gguf_conformance.reports.display import printable

    with suppress(OSError):
        _send(f"gguf-conformance: {printable(message)}\n", sys.stderr)


def _send(text: str, stream: TextIO | None) -> None:
    """A stream that was closed before we started is None."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Python flushes once more as it exits, and another failure would change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def say(text: str) -> None:
    """Write to stdout. A reader that has gone, as `head` does, leaves the exit code as it is."""
    try:
        # GitHub's runner obeys a line that starts with two colons.
        _send(re.sub(r"(?m)^([^\S\n]*)::", r"\1\\x3a:", text), sys.stdout)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise ConformanceError(f"standard output: {error.strerror}") from None


def json_destination(name: str | None, inputs: Iterable[str | None] = ()) -> Path | str | None:
    from ..outputs import output_file

    return name if name is None or name == STDOUT else output_file(name, inputs)


def emit(document: Callable[[], str], text: Callable[[], str], destination: Path | str | None) -> None:
    """With JSON on stdout, nothing else goes there."""
    say(document() if destination == STDOUT else text())
    if isinstance(destination, Path):
        _write(destination, document())


def _write(path: Path, text: str) -> None:
    from ..container.atomic import atomic_write

    # Renaming over a device, a pipe or a link would replace it.
    is_special = path.exists() and not path.is_file()
    try:
        with path.open("wb") if is_special else atomic_write(path.resolve()) as stream:
            stream.write(text.encode())
    except OSError as error:
        # typer would take a broken pipe for exit code 1, and say nothing.
        raise ConformanceError(f"{path}: {error.strerror}") from None


class Outputs:
    """Where each format of a report goes. Made before the work, so that a bad destination costs nothing."""

    def __init__(self, inputs: Iterable[str | None], **names: str | None) -> None:
        inputs = list(inputs)
        self._places = {kind: place for kind, name in names.items() if (place := json_destination(name, inputs))}
        places = [place.resolve() if isinstance(place, Path) else place for place in self._places.values()]
        others = {Path(os.path.expanduser(name)).resolve() for name in inputs if name}
        if len(set(places)) < len(places) or others.intersection(places):
            raise ConformanceError("two outputs, or an input and an output, have the same destination")

    def finish(self, report: Report, verbose: bool) -> NoReturn:
        from gguf_conformance.reports.text import render

        if STDOUT in self._places.values():
            for note in report.notes:
                complain(note)
        else:
            say(render(report, verbose=verbose))
        for kind, place in self._places.items():
            text = (
                report.to_json() if kind == "json" else import_module(f"gguf_conformance.reports.{kind}").render(report)
            )
            if isinstance(place, Path):
                _write(place, text)
            else:
                say(text)
        raise typer.Exit(report.exit_code)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws on stderr, if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
