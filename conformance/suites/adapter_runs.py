"""Run a model with adapters, and the same model with them merged. Both runs are the target's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from gguf_conformance.generators.adapters import Lora, merged
from gguf_conformance.generators.drafts import Draft

from ..compare.outputs import nmse, numbers_of
from ..container.remote import Location
from ..targets.driver import Adapters, Evaluation
from ..targets.worker import Failure
from .feeding.untied import indexer_chooses
from .probes import spare_probes
from .trial import Trial, require_support

# The NMSE up to which two runs agree. They round differently, by 1e-12 as a rule. ggml takes GELU from an F16 table,
# which makes that up to 2e-7 over 50 sequences, in t5.
_TOLERANCE = 2e-6
# A graph that rounds to F16 whatever the weights' type gives up to 1e-5 over 50 sequences.
_ROUNDED_TOLERANCE = 2e-4
# On a device both runs are noisy: t5 gives 2e-4, and the others up to 1e-5.
_OVER_NOISE = 10

# Adapters that are in force together, each with its scale.
InForce = Sequence[tuple[Lora, float]]
Sequences = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Gap:
    """The NMSE of the adapted model's outputs, on the sequence where it is largest."""

    from_merged: float
    from_original: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.from_merged <= self.tolerance

    @property
    def is_unmoved(self) -> bool:
        return self.from_original <= self.tolerance


def distance(expected: bytes, actual: bytes) -> float:
    return nmse(numbers_of(expected), numbers_of(actual))


@dataclass(frozen=True)
class Rig:
    """One output of one tiny model. Rigs for the same are equal, so that cases can share what one of them found."""

    path: Location
    output: str
    folder: Path
    trial: Trial = field(compare=False)

    @cached_property
    def model(self) -> Draft:
        return Draft.holding(self.trial.model)

    @property
    def tolerance(self) -> float:
        view = self.trial.view
        own = _ROUNDED_TOLERANCE if view and view.architecture.run.rounds_to_f16 else _TOLERANCE
        return max(own, _OVER_NOISE * self.trial.noise)

    @property
    def least_felt(self) -> float:
        """The NMSE by which a delta must move the outputs for its matrix to count as checked."""
        # Few deltas would reach fifty times a device's tolerance.
        return (5 if self.trial.noise else 50) * self.tolerance

    @property
    def evaluation(self) -> Evaluation:
        evaluation: Evaluation = self.trial.steps.calls[self.output][1]
        return evaluation

    @property
    def original(self) -> list[bytes]:
        outputs: list[bytes] = self.trial.original.outputs[self.output]
        return outputs

    def movements(self, label: str, loras: Sequence[Lora]) -> list[float] | Failure:
        """How far each adapter alone moves the outputs of the first sequence."""
        history = [[(lora, 1.0)] for lora in loras]
        outputs = self._adapted(label, history, self.evaluation.sequences[:1])
        return outputs if isinstance(outputs, Failure) else [distance(self.original[0], each) for each in outputs]

    def compare(self, label: str, *history: InForce) -> Gap | Failure:
        """Run each set of adapters in turn in one context, and hold the last against the merged model.

        Merging moves every router's and indexer's scores, so no probe is known to be clear of ties. Rounding may tip
        one in a sequence, whereas a defect shows again on other tokens.
        """
        assert self.trial.view
        path = self._merge(label, history[-1])
        spare = spare_probes(self.trial.view.vocab)
        # A device's rounding tips so many that one sequence which agrees has to be enough.
        often_tipped = self.trial.noise > 0 and (self.trial.view.experts > 0 or indexer_chooses(self.trial.view))
        first: Gap | None = None
        for sequences in chain([self.evaluation.sequences], spare):
            expected = self._evaluate(path, self.evaluation._replace(sequences=sequences))
            if isinstance(expected, Failure):
                return replace(expected, message=f"with it merged, {expected.message}")
            outputs = self._adapted(label, history, sequences)
            if isinstance(outputs, Failure):
                return outputs
            actual = outputs[-len(sequences) :]
            errors = list(map(distance, expected, actual))
            first = first or Gap(max(errors), max(map(distance, self.original, actual)), self.tolerance)
            if (error := min(errors) if often_tipped else max(errors)) <= self.tolerance:
                return replace(first, from_merged=error)
            if min(errors) > self.tolerance and not often_tipped:
                break
        assert first
        return first

    def effect_of_merging(self, label: str, lora: Lora) -> float | Failure:
        """How far the adapter should move the outputs of the first sequence."""
        evaluation = self.evaluation._replace(sequences=self.evaluation.sequences[:1])
        outputs = self._evaluate(self._merge(label, [(lora, 1.0)]), evaluation)
        return outputs if isinstance(outputs, Failure) else distance(outputs[0], self.original[0])

    def _merge(self, label: str, adapters: InForce) -> Path:
        return merged(self.model, adapters).write(self.folder / f"{label}.merged.gguf")

    def _adapted(self, label: str, history: Sequence[InForce], sequences: Sequences) -> list[bytes] | Failure:
        """The outputs for every sequence under each set of adapters in turn."""
        # An adapter that is in force twice over is loaded twice.
        places: dict[tuple[Lora, int], int] = {}
        in_force = []
        for adapters in history:
            loras = [lora for lora, _ in adapters]
            copies = [(lora, loras[:index].count(lora)) for index, lora in enumerate(loras)]
            indices = [places.setdefault(copy, len(places)) for copy in copies]
            in_force += [tuple(zip(indices, (scale for _, scale in adapters), strict=True))] * len(sequences)
        files = {
            lora: str(lora.file_for(self.model).write(self.folder / f"{label}.lora-{number}.gguf"))
            for number, lora in enumerate(dict.fromkeys(lora for lora, _ in places))
        }
        loaded = Adapters(tuple(files[lora] for lora, _ in places), tuple(in_force))
        return self._evaluate(self.path, self.evaluation._replace(sequences=sequences * len(history), adapters=loaded))

    def _evaluate(self, path: Location, evaluation: Evaluation) -> list[bytes] | Failure:
        """In a model loaded afresh, since every adapter that one has ever loaded adds to the room for its graph."""
        session = self.trial.session(path)
        outputs: list[bytes] | Failure = session.call("evaluate", evaluation)
        session.close()
        require_support(outputs)
        return outputs
