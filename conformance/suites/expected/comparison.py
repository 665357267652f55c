"""One output of a target, held against the reference."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gguf_conformance.reports import Deviation

from ...architectures.registry import view_of
from ...container import Model, open_model
from ...reference.forward import Departure
from ...reference.forward.compute import Computed, Reference
from ...targets.driver import Evaluation, Stage
from ...targets.worker import Failure
from ..trial import Trial
from .blocks import block_errors
from .tolerance import Tolerance


@dataclass(frozen=True)
class Attempt:
    """The reference's outputs for one reading of a file, and how far the target's are from them."""

    reference: Reference
    computed: Computed
    error: float

    @property
    def departures(self) -> list[Departure]:
        return sorted(self.reference.departures, key=lambda each: each.name)


@dataclass(frozen=True)
class Comparison:
    trial: Trial
    # The file that the target ran, how it ran it, and what it gave.
    model: Model
    evaluation: Evaluation
    actual: list[bytes]
    tolerance: Tolerance

    def attempt(self, model: Model) -> Attempt:
        """By the definition, on this reading of the file."""
        return self._attempt(Reference(model, view_of(model)))

    def again(self, attempt: Attempt, departures: Sequence[Departure]) -> Attempt:
        return self._attempt(attempt.reference.departing(departures))

    def _attempt(self, reference: Reference) -> Attempt:
        computed = self._compute(reference, self.evaluation.sequences)
        return Attempt(reference, computed, self.tolerance.error(computed.outputs, self.actual))

    def _compute(self, reference: Reference, sequences: Sequence[Sequence[int]]) -> Computed:
        compute, main_model = reference.draft if self.evaluation.draft else reference.main, self.evaluation.main_model
        return compute(sequences, open_model(Path(main_model)) if main_model else None)

    def agrees(self, attempt: Attempt) -> bool:
        return attempt.error <= self.tolerance.nmse

    def deviation(self, attempt: Attempt) -> Deviation:
        blocks = None if self.agrees(attempt) else self._block_errors(attempt)
        return Deviation(nmse=attempt.error, tolerance=self.tolerance.nmse, blocks=blocks)

    def _block_errors(self, attempt: Attempt) -> dict[str, float]:
        computed = attempt.computed
        if self._stages and not attempt.reference.records:
            computed = self._compute(attempt.reference.recording(), self.evaluation.sequences[:1])
        return block_errors(computed, self._stages)

    @cached_property
    def _stages(self) -> list[Stage]:
        with closing(self.trial.session(self.model.path)) as session:
            stages: list[Stage] | Failure = session.call("trace", self.evaluation)
        return [] if isinstance(stages, Failure) else stages
