"""One output of a target, held against the reference."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gguf_conformance.reports import Deviation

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

    reference: Reference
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

    def attempt(self, model: Model) -> Attempt:
        """By the definition, on this reading of the file."""
        return self._attempt(Reference(model, view_of(model)), ())

    def again(self, attempt: Attempt, departures: Sequence[Departure]) -> Attempt:
        return self._attempt(attempt.reference.departing(departures), departures)

    def _attempt(self, reference: Reference, departures: Sequence[Departure]) -> Attempt:
        run = self.evaluation
        compute = reference.draft if run.draft else reference.main
        computed = compute(run.sequences, open_model(Path(run.main_model)) if run.main_model else None)
        return Attempt(reference, computed, self.tolerance.error(computed.outputs, self.actual), departures)

    def agrees(self, attempt: Attempt) -> bool:
        return attempt.error <= self.tolerance.nmse

    def deviation(self, attempt: Attempt) -> Deviation:
        blocks = None if self.agrees(attempt) else self._block_errors(attempt)
        return Deviation(nmse=attempt.error, tolerance=self.tolerance.nmse, blocks=blocks)

    def _block_errors(self, attempt: Attempt) -> dict[str, float]:
        """The NMSE of each block's output that the target shows, in the order in which they ran."""
        visits, errors = Counter[int](), {}
        for block, expected in attempt.computed.blocks:
            visits[block] += 1
            # A graph may keep only some positions, or other streams, under the same name.
            if len(data := self._block_outputs.get((block, visits[block]), b"")) == 4 * expected.size:
                label = f"block {block}" + (f", visit {visits[block]}" if visits[block] > 1 else "")
                errors[label] = nmse(as_given(expected), numbers_of(data))
        return errors

    @cached_property
    def _block_outputs(self) -> dict[tuple[int, int], bytes]:
        """The target's, by block and visit."""
        with closing(self.trial.session(self.model.path)) as session:
            stages: list[Stage] | Failure = session.call("trace", self.evaluation)
        if isinstance(stages, Failure):
            return {}
        return {(stage.block, stage.visit): stage.data for stage in stages if stage.part == "output"}
