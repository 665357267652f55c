"""Rules for the keys that an architecture's loader reads."""

from collections.abc import Iterable, Iterator

from gguf_conformance.reports import Severity

from ..architectures import KeyFault
from ..architectures.key import KeyFaultKind
from .rule import Problem, rule


def _of_kind(faults: Iterable[KeyFault], kind: KeyFaultKind) -> Iterator[Problem]:
    for fault in faults:
        if fault.kind == kind:
            yield Problem(fault.subject, fault.expected, fault.actual, fault.message)


@rule("keys.missing", Severity.ERROR)
def required_keys_are_present(faults: list[KeyFault]) -> Iterator[Problem]:
    """Every key that the architecture requires is present."""
    return _of_kind(faults, "missing")


@rule("keys.type", Severity.ERROR)
def keys_have_their_types(faults: list[KeyFault]) -> Iterator[Problem]:
    """A key has the type that the loader asks for.

    A scalar must match exactly: an i32 or u64 does not do for a u32. An array of integers may be i32 or u32.
    """
    return _of_kind(faults, "type")


@rule("keys.array-length", Severity.ERROR)
def arrays_have_their_lengths(faults: list[KeyFault]) -> Iterator[Problem]:
    """A per-layer array has one entry per block.

    `block_count` includes the MTP blocks. A few keys, such as `attention.indexer.types`, cover the main blocks only.
    """
    return _of_kind(faults, "array-length")


@rule("keys.value", Severity.ERROR)
def values_are_possible(faults: list[KeyFault]) -> Iterator[Problem]:
    """A key's value is one that the loader accepts."""
    return _of_kind(faults, "value")


@rule("keys.contradicts-tensors", Severity.ERROR)
def keys_agree_with_the_tensors(faults: list[KeyFault]) -> Iterator[Problem]:
    """No key contradicts the tensors.

    This replaces the findings about tensors when another value for one key would make all of them fit. A `block_count`
    that leaves out the MTP block is one such case.
    """
    return _of_kind(faults, "contradiction")
