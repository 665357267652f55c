"""What the reference computes from one file, as it is and as a target may have misread it."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...architectures.registry import view_of
from ...container import Model, open_model
from ...reference.forward import Departure
from ...reference.forward.compute import Computed, Reference
from ...reference.forward.storage import Storage
from ...targets.driver import Evaluation


@dataclass(frozen=True)
class Reading:
    """By default, the whole file by the model's definition."""

    # The names of tensors and keys that are taken to be absent.
    without: frozenset[str] = frozenset()
    departures: frozenset[Departure] = frozenset()


class Readings:
    """Nothing here depends on the target, so the cases that load one file in different ways share it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._storage = Storage(model)
        # Whether what each block gives is kept without being asked for.
        self.records = self._storage.is_small
        self._computed: dict[tuple[Reading, Evaluation], Computed] = {}

    def computed(self, reading: Reading, evaluation: Evaluation) -> Computed:
        if not self.records:
            # A real model's logits are too many to keep for another case.
            return _compute(self._reference(reading), evaluation)
        if (reading, evaluation) not in self._computed:
            self._computed[reading, evaluation] = _compute(self._reference(reading), evaluation)
        return self._computed[reading, evaluation]

    def recorded(self, reading: Reading, evaluation: Evaluation) -> Computed:
        """Of the first sequence, with what each block gives however large the model is."""
        return _compute(self._reference(reading).recording(), evaluation._replace(sequences=evaluation.sequences[:1]))

    def _reference(self, reading: Reading) -> Reference:
        model = _without(self.model, reading.without) if reading.without else self.model
        return Reference(model, view_of(model), reading.departures, self._storage.for_part(model))


def _compute(reference: Reference, evaluation: Evaluation) -> Computed:
    compute, main_model = reference.draft if evaluation.draft else reference.main, evaluation.main_model
    return compute(evaluation.sequences, open_model(Path(main_model)) if main_model else None)


def _without(model: Model, names: frozenset[str]) -> Model:
    files = (
        replace(
            file,
            entries=tuple(entry for entry in file.entries if entry[0] not in names),
            tensors=tuple(tensor for tensor in file.tensors if tensor.name not in names),
        )
        for file in model.files
    )
    return replace(model, files=tuple(files))
