"""Write results to the terminal and to files."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import typer

from ..errors import ConformanceError, describe

if TYPE_CHECKING:
    from gguf_conformance.reports import Report

    from ..inputs import PathLike


def complain(message: str) -> None:
    from gguf_conformance.reports.display import printable

    from ..outputs import send

    with suppress(OSError):
        send(f"gguf-conformance: {printable(message)}\n", sys.stderr)


def say(text: str) -> None:
    from .. import outputs

    outputs.say(text)


class Outputs:
    """Where each format goes.

    One that cannot be written is named before the work, and does not stop it: exit code 1 wins over 2.
    """

    def __init__(
        self, inputs: Iterable[PathLike | None], others: Sequence[str | None] = (), **names: str | None
    ) -> None:
        """`others` are the outputs that the library writes."""
        from ..outputs import is_stdout, require_distinct, require_separate

        everything = [name for name in (*names.values(), *others) if name is not None]
        require_distinct(everything)
        require_separate(names.values(), inputs)
        self._is_stdout_taken = any(map(is_stdout, everything))
        self._has_failed = False
        self._places = {kind: place for kind, name in names.items() if (place := self.if_writable(name))}

    def if_writable(self, name: str | None, *, is_folder: bool = False) -> str | None:
        from ..outputs import output_folder, require_writable

        if name is not None:
            with self._attempt():
                (output_folder if is_folder else require_writable)(name)
                return name
        return None

    def finish(self, report: Report, verbose: bool) -> NoReturn:
        def render(kind: str) -> str:
            if kind == "json":
                return report.to_json()
            options = {"verbose": verbose} if kind == "text" else {}
            return str(import_module(f"gguf_conformance.reports.{kind}").render(report, **options))

        for note in report.notes if self._is_stdout_taken else ():
            complain(note)
        self.emit(render, report.exit_code)

    def emit(self, render: Callable[[str], str], exit_code: int = 0) -> NoReturn:
        """`render` takes a format's name. `text` goes to stdout, unless something else does."""
        from ..outputs import STDOUT, write_text

        for kind, place in (({} if self._is_stdout_taken else {"text": STDOUT}) | self._places).items():
            with self._attempt():
                write_text(place, render(kind))
        raise typer.Exit(exit_code or (2 if self._has_failed else 0))

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
        except (ConformanceError, OSError) as error:
            complain(describe(error))
            self._has_failed = True


def tell_written(report: Report, out: str) -> None:
    """Nothing follows a model on stdout."""
    from gguf_conformance.reports.display import printable

    from ..outputs import is_stdout

    if is_stdout(out):
        for note in report.notes:
            complain(note)
    else:
        lines = [*(f"wrote {result.id}" for result in report.results), *report.notes]
        say("".join(f"{printable(line)}\n" for line in lines))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws on stderr, if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    # rich would send to stderr what is written to stdout meanwhile, such as a certificate.
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
