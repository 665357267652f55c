"""Explain a difference from the reference, so that a known defect hides no other in the same model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from gguf_conformance.reports import Deviation

from ...reference.forward import Departure
from .comparison import Attempt, Comparison
from .ignoring import find_ignored
from .readings import Reading

# A departure that does not even halve the error explains nothing.
_GAIN = 2


@dataclass(frozen=True)
class Outcome:
    """How one output compares, and what is to blame."""

    # From the reference, with the slight departures that the target makes.
    deviation: Deviation
    ignored: Sequence[str] = ()
    departures: Sequence[Departure] = ()
    # What is left once those are allowed for, if it is still too much.
    unexplained: Deviation | None = None


def outcome_of(comparison: Comparison, scratch: Path | None) -> Outcome:
    """`scratch` is for copies of the model, which are made only of a tiny one."""
    as_defined, ignored = comparison.attempt(Reading()), list[str]()
    nearest = _nearest(comparison, as_defined)
    if scratch and not comparison.agrees(nearest):
        found = find_ignored(comparison, as_defined, scratch)
        if ignored := found.subjects:
            nearest = _nearest(comparison, comparison.attempt(found.rest))
    slight = [departure for departure in nearest.departures if departure.slight]
    if not ignored and len(slight) == len(nearest.departures):
        judged = nearest
    else:
        judged = comparison.again(as_defined, slight) if slight else as_defined
    deviation = comparison.deviation(judged)
    if comparison.agrees(nearest):
        return Outcome(deviation, ignored, nearest.departures)
    return Outcome(
        deviation, ignored, nearest.departures, deviation if judged is nearest else comparison.deviation(nearest)
    )


def _nearest(comparison: Comparison, as_defined: Attempt) -> Attempt:
    """With the fewest departures that make the outputs agree, or else with those that keep them together longest."""
    attempts = [as_defined]
    for departures in _subsets(sorted(as_defined.computed.offered, key=lambda each: each.name)):
        if comparison.agrees(attempts[-1]):
            break
        attempts.append(comparison.again(as_defined, departures))
    if len(attempts) == 1 or comparison.agrees(attempts[-1]):
        return attempts[-1]
    lengths = [_blocks_that_agree(comparison.deviation(attempt)) for attempt in attempts]
    longest = [attempt for attempt, length in zip(attempts, lengths, strict=True) if length == max(lengths)]
    least = min(attempt.error for attempt in longest)
    return next(attempt for attempt in longest if attempt.error <= _GAIN * least)


def _blocks_that_agree(deviation: Deviation) -> int:
    return [*(deviation.blocks or ()), None].index(deviation.first_block)


def _subsets(departures: Sequence[Departure]) -> Iterator[Sequence[Departure]]:
    for size in range(1, len(departures) + 1):
        yield from combinations(departures, size)
