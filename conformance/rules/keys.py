"""Rules for the keys that an architecture's loader reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from ..architectures import KeyFault
from ..architectures.key import KeyFaultKind
from .key_mends import key_mends
from .rule import Problem, rule
from .subject import Subject


@dataclass(frozen=True)
class KeyFaults:
    found: Sequence[KeyFault]
    # The model that has them, if mends are wanted.
    subject: Subject | None = None


def _of_kind(faults: KeyFaults, kind: KeyFaultKind) -> Iterator[Problem]:
    found = [fault for fault in faults.found if fault.kind == kind]
    mends = key_mends(faults.subject, found) if faults.subject else {}
    for fault in found:
        yield Problem(fault.subject, fault.expected, fault.actual, fault.message, mend=mends.get(fault.subject))


@rule("keys.missing", Severity.ERROR)
def required_keys_are_present(faults: KeyFaults) -> Iterator[Problem]:
    """Every key that the architecture requires is present."""
    return _of_kind(faults, "missing")


@rule("keys.type", Severity.ERROR)
def keys_have_their_types(faults: KeyFaults) -> Iterator[Problem]:
    """A key has the type that the loader asks for.

    A scalar must match exactly: an i32 or u64 does not do for a u32. An array of integers may be i32 or u32.
    """
    return _of_kind(faults, "type")


@rule("keys.array-length", Severity.ERROR)
def arrays_have_their_lengths(faults: KeyFaults) -> Iterator[Problem]:
    """A per-layer array has one entry per block.

    `block_count` includes the MTP blocks. A few keys, such as `attention.indexer.types`, cover the main blocks only.
    """
    return _of_kind(faults, "array-length")


@rule("keys.value", Severity.ERROR)
def values_are_possible(faults: KeyFaults) -> Iterator[Problem]:
    """A key's value is one that the loader accepts."""
    return _of_kind(faults, "value")


@rule("keys.contradicts-tensors", Severity.ERROR)
def keys_agree_with_the_tensors(faults: KeyFaults) -> Iterator[Problem]:
    """No key contradicts the tensors.

    This replaces the findings about tensors when another value for one key would make all of them fit. A `block_count`
    that leaves out the MTP block is one such case.
    """
    return _of_kind(faults, "contradiction")
