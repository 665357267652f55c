"""One output of a target, held against the reference."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from ...architectures.registry import view_of
from ...compare.outputs import nmse, numbers_of
from ...container import Model, open_model
from ...reference.forward import Departure
from ...reference.forward.compute import Computed, Reference
from ...targets.driver import Evaluation, Stage
from ...targets.worker import Failure
from ..trial import Trial
from .tolerance import Tolerance, as_given


@dataclass(frozen=True)
class Attempt:
    """The reference's outputs for one reading of a file, and how far the target's are from them."""

    computed: Computed
    error: float
    departures: Sequence[Departure] = ()


@dataclass(frozen=True)
class Comparison:
    trial: Trial
    # The file that the target ran, how it ran it, and what it gave.
    model: Model
    evaluation: Evaluation
    actual: list[bytes]
    tolerance: Tolerance

    def attempt(self, model: Model, departures: Sequence[Departure] = ()) -> Attempt:
        reference, run = Reference(model, view_of(model), frozenset(departures)), self.evaluation
        compute = reference.draft if run.draft else reference.main
        computed = compute(run.sequences, open_model(Path(run.main_model)) if run.main_model else None)
        return Attempt(computed, self.tolerance.error(computed.outputs, self.actual), departures)

    def agrees(self, attempt: Attempt) -> bool:
        return attempt.error <= self.tolerance.nmse

    def nearest(self, model: Model, as_defined: Attempt) -> Attempt:
        """With the fewest departures that make the outputs agree, or else with those that bring them nearest."""
        attempts = [as_defined]
        for departures in _subsets(sorted(as_defined.computed.offered, key=lambda each: each.name)):
            if self.agrees(attempts[-1]):
                break
            attempts.append(self.attempt(model, departures))
        # A departure that gains next to nothing explains nothing.
        best = min(attempt.error for attempt in attempts)
        near = (attempt for attempt in attempts if attempt.error <= _GAIN * best)
        return attempts[-1] if self.agrees(attempts[-1]) else next(near)

    def block_errors(self, attempt: Attempt) -> dict[str, float]:
        """The NMSE of each block's output that the target shows, in the order in which they ran."""
        with closing(self.trial.session(self.model.path)) as session:
            stages: list[Stage] | Failure = session.call("trace", self.evaluation)
        if isinstance(stages, Failure):
            return {}
        given = {(stage.block, stage.visit): stage.data for stage in stages if stage.part == "output"}
        visits, errors = Counter[int](), {}
        for block, expected in attempt.computed.blocks:
            visits[block] += 1
            # A graph may keep only some positions, or other streams, under the same name.
            if len(data := given.get((block, visits[block]), b"")) == 4 * expected.size:
                label = f"block {block}" + (f", visit {visits[block]}" if visits[block] > 1 else "")
                errors[label] = nmse(as_given(expected), numbers_of(data))
        return errors


_GAIN = 2


def _subsets(departures: Sequence[Departure]) -> Iterator[Sequence[Departure]]:
    for size in range(1, len(departures) + 1):
        yield from combinations(departures, size)
