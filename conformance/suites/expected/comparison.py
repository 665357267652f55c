"""One output of a target, held against the reference."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

from gguf_conformance.reports import Deviation

from ...container import Model
from ...reference.forward import Departure
from ...reference.forward.compute import Computed
from ...targets.driver import Evaluation, Stage
from ...targets.worker import Failure
from ..trial import Trial
from .blocks import block_errors
from .readings import Reading, Readings
from .tolerance import Tolerance


@dataclass(frozen=True)
class Attempt:
    """The reference's outputs for one reading of a file, and how far the target's are from them."""

    reading: Reading
    computed: Computed
    error: float

    @property
    def departures(self) -> list[Departure]:
        return sorted(self.reading.departures, key=lambda each: each.name)


@dataclass(frozen=True)
class Comparison:
    trial: Trial
    # The file that the target ran, how it ran it, and what it gave.
    readings: Readings
    evaluation: Evaluation
    actual: list[bytes]
    tolerance: Tolerance

    @property
    def model(self) -> Model:
        return self.readings.model

    def attempt(self, reading: Reading) -> Attempt:
        computed = self.readings.computed(reading, self.evaluation)
        return Attempt(reading, computed, self.tolerance.error(computed.outputs, self.actual))

    def again(self, attempt: Attempt, departures: Sequence[Departure]) -> Attempt:
        return self.attempt(replace(attempt.reading, departures=frozenset(departures)))

    def agrees(self, attempt: Attempt) -> bool:
        return attempt.error <= self.tolerance.nmse

    def deviation(self, attempt: Attempt) -> Deviation:
        blocks = None if self.agrees(attempt) else self._block_errors(attempt)
        return Deviation(nmse=attempt.error, tolerance=self.tolerance.nmse, blocks=blocks)

    def _block_errors(self, attempt: Attempt) -> dict[str, float]:
        computed = attempt.computed
        if self._stages and not self.readings.records:
            computed = self.readings.recorded(attempt.reading, self.evaluation)
        return block_errors(computed, self._stages)

    @cached_property
    def _stages(self) -> list[Stage]:
        with closing(self.trial.session(self.model.path)) as session:
            stages: list[Stage] | Failure = session.call("trace", self.evaluation)
        return [] if isinstance(stages, Failure) else stages
