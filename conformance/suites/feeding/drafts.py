"""Checks of MTP blocks, and of draft models that continue from what another model has seen."""

from collections.abc import Iterator
from dataclasses import replace

from ...targets.script import Prime, Remove, Setup, Step
from .batches import (
    BY_DEFAULT,
    DEFAULTS,
    GENERATING,
    INTERLEAVED,
    MICRO_BATCHES,
    SEPARATE,
    SOME_OUTPUTS,
    TOKEN_BY_TOKEN,
    UNIFIED,
    in_both_caches,
)
from .check import A, B, Check, Tokens, feed, only, part


def _drafting(check: Check) -> Check:
    return replace(check, says=f"drafting: {check.says}", setup=check.setup._replace(draft=True))


_REJECTED = Check(
    "rejected-draft",
    "after two drafted tokens were taken back",
    [feed(part(A, 0, 11)), feed(part(A, 11, 12), only((), part(B, 12, 14, into=A))), Remove(A, 12), feed(part(A, 12))],
    Setup(snapshots=3),
)
DRAFT = tuple(
    map(_drafting, (TOKEN_BY_TOKEN, MICRO_BATCHES, SOME_OUTPUTS, *in_both_caches(INTERLEAVED), BY_DEFAULT, _REJECTED))
)
HIDDEN_STATES = (
    Check(
        "hidden-states",
        "the hidden states for the MTP block, from micro-batches and single tokens",
        GENERATING,
        Setup(micro_batch=5, hidden_states=True),
    ),
)


_SEEN = 21


def _prime(tokens: Tokens) -> Prime:
    return Prime(only((), tokens))


def continuing(length: int, *, draft: bool) -> Iterator[Check]:
    """For a model that drafts `length` tokens at once, after the part of a text that its main model has seen."""
    block = feed(part(A, _SEEN, _SEEN + length))
    whole = (_prime(part(A, 0, _SEEN)), block)
    parts = [_prime(part(A, start, stop)) for start, stop in ((0, 13), (13, 14), (14, _SEEN))]
    beside: list[Step] = [parts[0], _prime(part(B)), *parts[1:], block]
    for check in (
        Check("primed-in-parts", "a draft after a text that came in three batches", [*parts, block]),
        Check("together", "a draft beside another sequence", beside, SEPARATE),
        Check("together-unified", "a draft beside another sequence, in a unified cache", beside, UNIFIED),
        Check(BY_DEFAULT.name, BY_DEFAULT.says, whole, DEFAULTS),
    ):
        yield replace(check, setup=check.setup._replace(draft=draft), expected_steps=whole)
