"""Confirm that a certificate is about the bytes at hand."""

import os

from gguf_conformance.reports import Report

from ..certificates.statement import read_certificate
from ..certificates.verifying import verify_all
from ..checking.candidates import find_candidates
from ..inputs import PathLike, existing_file, expand
from ..reporting.verdict import make_report


def verify(certificate: PathLike, path: PathLike, *, strict: bool = False) -> Report:
    """Hash the model at `path`, or each one in that folder, and hold it against the certificate.

    This says nothing about who wrote the certificate.
    """
    certified, candidates = read_certificate(existing_file(certificate)), find_candidates(path)
    # The layers of one Ollama model are a group too, but are no folder.
    in_folder = os.path.isdir(expand(path)) or any(each.group and not each.sha256 for each in candidates)
    return make_report("verify", verify_all(candidates, certified, in_folder=in_folder), strict=strict)
