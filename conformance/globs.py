"""The globs with which users select architectures, cases, rules and subjects."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def matches(name: str, globs: Sequence[str]) -> bool:
    """No globs match everything."""
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def has_wildcards(glob: str) -> bool:
    return bool(set(glob) & set("*?["))
