"""Rules for a file that the reader cannot parse."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..container import FormatError
from .judgement import Judgement
from .rule import SPEC, Problem, rule


def _problem(error: FormatError) -> Problem:
    return Problem(error.subject, error.expected, error.actual, error.message)


@rule("container.not-gguf", Severity.ERROR, SPEC)
def is_gguf(error: FormatError) -> Iterator[Problem]:
    """The file starts with the GGUF magic.

    The message says what the file is instead: a Git LFS pointer, a web page, an older format, safetensors.
    """
    yield _problem(error)


@rule("container.version", Severity.ERROR)
def version_is_known(error: FormatError) -> Iterator[Problem]:
    """The format version is 2 or 3."""
    yield _problem(error)


@rule("container.header-truncated", Severity.ERROR, SPEC)
def header_is_whole(error: FormatError) -> Iterator[Problem]:
    """The file holds its whole header."""
    yield _problem(error)


@rule("container.malformed", Severity.ERROR, SPEC)
def header_parses(error: FormatError) -> Iterator[Problem]:
    """Types, counts and lengths in the header are possible ones."""
    yield _problem(error)


_RULES = {"not-gguf": is_gguf, "version": version_is_known, "truncated": header_is_whole, "malformed": header_parses}


def judge_unreadable(error: FormatError) -> Judgement:
    return Judgement().run([_RULES[error.fault]], error)
