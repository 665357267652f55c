"""Suggest what a misspelt name was meant to be."""

import difflib
from collections.abc import Iterable


def did_you_mean(given: str, names: Iterable[str]) -> str:
    """A clause to end an error with, or nothing. A name that only lacks its prefix or suffix wins."""
    known = list(names)
    whole = [name for name in known if name.endswith(f".{given}") or name == f"{given}.weight"]
    close = sorted(whole, key=len)[:1] or difflib.get_close_matches(given, known, 1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else ""
