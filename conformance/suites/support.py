"""Rules about which architectures a target takes part with."""

from collections.abc import Iterator

from gguf_conformance.reports import CaseId, Result, Severity, Status

from ..architectures.registry import NOT_LOADABLE
from ..reference.forward.definition import NO_PASS
from ..rules.rule import Problem, rule

# The variant in the id of a result about an architecture that only the target knows.
UNDECLARED = "undeclared"


@rule("target.undeclared-architecture", Severity.WARNING)
def architectures_are_declared(name: str) -> Iterator[Problem]:
    """Every architecture that the target knows has a declaration here, and so has tests."""
    if name not in NOT_LOADABLE:
        yield Problem(name, message="the target knows this architecture and the suite does not, so it is not tested")


@rule("target.unsupported", Severity.ERROR)
def support_is_kept(result: Result) -> Iterator[Problem]:
    """A case is unsupported only if the baseline says so.

    This fails a change that drops an architecture or its saver. The subject is the architecture.
    """
    case_id = CaseId.parse(result.id)
    is_our_gap = case_id.variant == UNDECLARED or result.reason == NO_PASS
    if result.status is Status.UNSUPPORTED and not is_our_gap:
        yield Problem(case_id.architecture, "supported", "unsupported", result.reason)
