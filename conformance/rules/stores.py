"""Rules for a file in a content-addressed store."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from .rule import Problem, rule


@rule("store.digest", Severity.ERROR)
def blob_has_its_digest(digests: tuple[str, str, str]) -> Iterator[Problem]:
    """A blob in Ollama's store has the SHA-256 that its manifest gives."""
    name, expected, actual = digests
    if expected != actual:
        yield Problem(name, expected, actual, "the blob has changed since it was stored; pull the model again")
