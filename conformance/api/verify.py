"""Confirm that a certificate is about the bytes at hand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gguf_conformance.reports import Report, Result, Severity, Status
from gguf_conformance.reports.model import status_of

from ..certificates.statement import Certified, read_certificate
from ..checking.candidates import Candidate, find_candidates
from ..checking.examine import describe
from ..container.model import shard_paths
from ..container.remote import Location
from ..container.scan import file_sha256
from ..inputs import PathLike, existing_file
from ..reporting.verdict import make_report
from ..rules.rule import Problem, rule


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


def verify(certificate: PathLike, path: PathLike, *, strict: bool = False) -> Report:
    """Hash the model at `path`, or each one in that folder, and hold it against the certificate.

    This says nothing about who wrote the certificate.
    """
    certified = read_certificate(existing_file(certificate))
    return make_report("verify", [_verify(candidate, certified) for candidate in find_candidates(path)], strict=strict)


def _verify(candidate: Candidate, certified: Sequence[Certified]) -> Result:
    shards = shard_paths(candidate.files[0])
    name = candidate.label or str(shards[0])
    try:
        files = {shard.name: _hash(shard, shard in candidate.files) for shard in shards}
    except OSError as error:
        return Result(id=name, status=Status.ERROR, reason=describe(error))
    # A whole model may be named like a shard.
    present = {shard: sha256 for shard, sha256 in files.items() if sha256}
    if any(each.sha256s == tuple(present.values()) for each in certified):
        files = dict(present)

    def likeness(each: Certified) -> tuple[object, ...]:
        return len(set(each.sha256s) & set(files.values())), each.name.rpartition("/")[2] in files

    claim = Claim(max(certified, key=likeness), files)
    findings = files_are_the_certified_ones(claim) or the_check_was_a_full_one(claim)
    return Result(id=name, status=status_of(findings), findings=tuple(findings))


def _hash(shard: Location, was_named: bool) -> str | None:
    return file_sha256(shard) if was_named or shard.exists() else None
