"""Compare two whole models."""

from collections.abc import Collection

from gguf_conformance.reports import TensorCounts, TensorHashes

from ..architectures import KeyFault
from ..architectures.registry import view_of
from ..container import Model
from ..rules import keys as key_rules
from ..rules.judgement import Judgement
from ..rules.rule import rules_of
from . import rules
from .metadata import Change, Side, differences
from .tensors import TensorPair, pair_tensors


def compare(a: Model, b: Model, skipped: Collection[str] = (), *, left_out: Collection[str] = ()) -> Judgement:
    """How B differs from A. Both must pass the container rules.

    The absence of `skipped` tensors is a warning. The keys in `left_out` are the caller's to report.
    """
    found = list(differences(Side(view_of(a), a.metadata), Side(view_of(b), b.metadata)))
    changes = [each for each in found if isinstance(each, Change) and each.name not in left_out]
    pairs = pair_tensors(a, b)
    faults = key_rules.KeyFaults([each for each in found if isinstance(each, KeyFault)])
    judgement = counted(pairs).run(rules_of(key_rules), faults)
    return judgement.run(rules_of(rules), rules.Differences(a, b, changes, pairs, frozenset(skipped)))


def counted(pairs: list[TensorPair]) -> Judgement:
    """No findings yet, and the counts and hashes of these tensors."""
    return Judgement(
        tensors=TensorCounts(
            expected=sum(pair.before is not None for pair in pairs),
            actual=sum(pair.after is not None for pair in pairs),
            identical=sum(pair.identical for pair in pairs),
        ),
        hashes=tuple(
            TensorHashes(name=pair.name, expected_sha256=pair.before_sha256, actual_sha256=pair.after_sha256)
            for pair in pairs
        ),
    )
