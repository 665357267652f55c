"""Show text and values from a file on a terminal, where they must stay text."""

import struct
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from .json_format import well_formed

WIDTH = 120


def printable(text: str) -> str:
    """One line, with control characters escaped so that a file cannot drive the terminal."""
    # GitHub's runner obeys this sequence anywhere in a log.
    text = well_formed(text).replace("##[", "##\\x5b")
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def show(value: Any, width: int = 40) -> str:
    if value is None:
        return "missing"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return _shortest(value)
    if isinstance(value, tuple | list):
        return clip("[" + ", ".join(show(item, width) for item in value[:width]) + "]", width)
    return clip(printable(str(value)[: width + 1]), width) or '""'


def _shortest(number: float) -> str:
    """A 32-bit float in the fewest digits that give it back."""
    for digits in range(6, 10):
        text = f"{number:.{digits}g}"
        if abs(number) < 3e38 and struct.unpack("f", struct.pack("f", float(text)))[0] == number:
            return text
    return repr(number)


def table(rows: Iterable[Sequence[object]], headers: Sequence[str] = (), indent: str = "") -> list[str]:
    from tabulate import tabulate

    text = tabulate(list(rows), headers, tablefmt="plain", disable_numparse=True)
    return [(indent + line).rstrip() for line in text.splitlines()]


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int | None = None) -> str:
    shown = names[:most]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")


def first_sentence(text: str) -> str:
    sentence, stop, _ = text.partition(". ")
    return sentence + stop.rstrip()


def wrap(text: str, indent: str = "", hanging: str | None = None) -> list[str]:
    """Later lines start with `hanging`, or else two columns further in. Names keep their hyphens on one line."""
    later = indent + "  " if hanging is None else hanging
    return textwrap.wrap(printable(text), WIDTH, initial_indent=indent, subsequent_indent=later, break_on_hyphens=False)
