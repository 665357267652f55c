"""Rules that hold files against what a certificate says of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from .rule import Problem, rule


@dataclass(frozen=True)
class Certified:
    name: str
    # In shard order.
    sha256s: tuple[str, ...]
    # Why the check was less than a full one; empty for a full pass.
    limits: tuple[str, ...]


@dataclass(frozen=True)
class Claim:
    certified: Certified
    # Each file's name and SHA-256, which is None for a missing shard.
    files: Mapping[str, str | None]


@rule("certificate.mismatch", Severity.ERROR)
def files_are_the_certified_ones(claim: Claim) -> Iterator[Problem]:
    """Each shard has the SHA-256 in the certificate. File names do not matter."""
    expected = claim.certified.sha256s
    if len(expected) != len(claim.files):
        yield Problem("shards", len(expected), len(claim.files), "the certificate is about another set of files")
        return
    for wanted, (name, actual) in zip(expected, claim.files.items(), strict=True):
        if wanted != actual:
            yield Problem(name, wanted, actual, "these are not the bytes that were certified")


@rule("certificate.partial", Severity.WARNING)
def the_check_was_a_full_one(claim: Claim) -> Iterator[Problem]:
    """The certificate records a full pass: all data read, every rule run, nothing waived."""
    for limit in claim.certified.limits:
        yield Problem(limit, message="the certificate is for a partial check, not a full pass")
