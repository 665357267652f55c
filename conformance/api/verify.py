"""Confirm that a certificate is about the bytes at hand."""

from gguf_conformance.reports import Report

from ..certificates.statement import read_certificate
from ..certificates.verifying import verify_candidate
from ..checking.candidates import find_candidates
from ..inputs import PathLike, existing_file
from ..reporting.verdict import make_report


def verify(certificate: PathLike, path: PathLike, *, strict: bool = False) -> Report:
    """Hash the model at `path`, or each one in that folder, and hold it against the certificate.

    This says nothing about who wrote the certificate.
    """
    certified = read_certificate(existing_file(certificate))
    return make_report(
        "verify", [verify_candidate(candidate, certified) for candidate in find_candidates(path)], strict=strict
    )
