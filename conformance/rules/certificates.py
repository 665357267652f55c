"""Rules that hold files against what a certificate says of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from .rule import Problem, rule


# By identity, since hashing a set of shards takes as long as the set is.
@dataclass(frozen=True, eq=False)
class Certified:
    # In shard order.
    names: tuple[str, ...]
    sha256s: tuple[str, ...]
    # Why the check was less than a full one; empty for a full pass.
    limits: tuple[str, ...]


@dataclass(frozen=True)
class Claim:
    # None where no certified model has any of these bytes, or this name.
    certified: Certified | None
    # Each file's name and SHA-256, which is None for a missing shard.
    files: Mapping[str, str | None]
    # The name of the certified file with each SHA-256.
    owners: Mapping[str, str]
    is_misnamed: bool = False


@rule("certificate.mismatch", Severity.ERROR)
def files_are_the_certified_ones(claim: Claim) -> Iterator[Problem]:
    """Each shard has the SHA-256 in the certificate, whatever its name."""
    if claim.certified is None:
        for name, actual in claim.files.items():
            yield Problem(name, "a certified file", actual, "no certified model has these bytes or this name")
        return
    expected = claim.certified.sha256s
    if len(expected) != len(claim.files):
        yield Problem("shards", len(expected), len(claim.files), "the certificate is about another set of files")
        return
    for wanted, (name, actual) in zip(expected, claim.files.items(), strict=True):
        if actual is None:
            yield Problem(name, wanted, None, "certified shards are missing; download them")
        elif wanted != actual:
            owner = claim.owners.get(actual)
            detail = owner and f"certified as {owner}"
            yield Problem(name, wanted, actual, "these are not the bytes that were certified", detail)


@rule("certificate.misnamed", Severity.WARNING)
def files_have_their_certified_names(claim: Claim) -> Iterator[Problem]:
    """A file does not have the bytes that were certified under another name.

    Whoever picks a quant by its name would get another. In a folder every name counts. A file that is verified on its
    own may have any name but that of another certified model.
    """
    if claim.certified and claim.is_misnamed:
        name, owner = next(iter(claim.files)), claim.certified.names[0]
        yield Problem(name, message=f"this has the bytes that were certified as {owner}; it was swapped or renamed")


@rule("certificate.absent", Severity.WARNING)
def certified_models_are_present(absent: Certified) -> Iterator[Problem]:
    """A folder holds every model of the certificate."""
    yield Problem(absent.names[0], message="this model is certified, and the folder does not hold it")


@rule("certificate.partial", Severity.WARNING)
def the_check_was_a_full_one(claim: Claim) -> Iterator[Problem]:
    """The certificate records a full pass: all data read, every rule run, nothing waived."""
    for limit in claim.certified.limits if claim.certified else ():
        yield Problem(limit, message="the certificate is for a partial check, not a full pass")
