"""What `repair` did to a model, on a terminal."""

from collections.abc import Iterator
from itertools import groupby

from .display import printable, wrap
from .model import Result


def change_lines(result: Result, most: int | None) -> Iterator[str]:
    """Up to `most` lines for each kind of mend."""
    verb = "mended" if result.written else "would mend"
    for (rule, description), alike in groupby(result.changes or (), lambda each: (each.rule, each.description)):
        yield from wrap(f"{verb} {rule}: {description}", "  ")
        lines = [line for change in alike for line in change.edits or (change.subject,)]
        yield from (f"    {printable(line)}" for line in lines[:most])
        if most is not None and len(lines) > most:
            yield f"    and {len(lines) - most} more; -v shows all"
    yield from (f"  wrote {printable(path)}" for path in result.written or ())
