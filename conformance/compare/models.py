"""Compare two whole models."""

from collections.abc import Collection
from dataclasses import dataclass

from gguf_conformance.reports import Finding, TensorCounts, TensorHashes

from ..architectures import KeyFault
from ..architectures.registry import view_of
from ..container import Model
from ..rules.keys import KEY_RULES
from ..rules.rule import apply
from .metadata import Change, Side, differences
from .rules import DIFF_RULES, Differences
from .tensors import TensorPair, pair_tensors


@dataclass(frozen=True)
class Comparison:
    findings: list[Finding]
    counts: TensorCounts
    hashes: tuple[TensorHashes, ...]


def compare(a: Model, b: Model, skipped: Collection[str] = ()) -> Comparison:
    """How B differs from A. Both must pass the container rules. The absence of `skipped` tensors is a warning."""
    found = list(differences(Side(view_of(a), a.metadata), Side(view_of(b), b.metadata)))
    changes = [each for each in found if isinstance(each, Change)]
    pairs = pair_tensors(a, b)
    refused, _ = apply(KEY_RULES, [each for each in found if isinstance(each, KeyFault)])
    differing, _ = apply(DIFF_RULES, Differences(a, b, changes, pairs, frozenset(skipped)))
    return summarize(refused + differing, pairs)


def summarize(findings: list[Finding], pairs: list[TensorPair]) -> Comparison:
    return Comparison(
        findings,
        TensorCounts(
            expected=sum(pair.before is not None for pair in pairs),
            actual=sum(pair.after is not None for pair in pairs),
            identical=sum(pair.identical for pair in pairs),
        ),
        tuple(
            TensorHashes(name=pair.name, expected_sha256=pair.before_sha256, actual_sha256=pair.after_sha256)
            for pair in pairs
        ),
    )
