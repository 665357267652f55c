"""Find the optional tensors and hparams that a target takes no notice of, by leaving each out of a tiny model."""

from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from ...architectures import KeyFault, Need
from ...architectures.inventory import slots
from ...architectures.registry import view_of
from ...container import Model, Tensor, open_model, save
from ...reference.forward import NoReference
from .comparison import Attempt, Comparison


@dataclass(frozen=True)
class Ignored:
    # Those that make a difference to the reference. A tensor is named without its block.
    subjects: list[str]
    # The file without those.
    rest: Model


def find_ignored(comparison: Comparison, as_defined: Attempt, folder: Path) -> Ignored:
    model, path = comparison.model, folder / "without-ignored.gguf"
    unnoticed = {}
    for subject, names in _optional(model, as_defined).items():
        _save_without(model, names, path)
        with closing(comparison.trial.session(path)) as session:
            if session.call("evaluate", comparison.evaluation) == comparison.actual:
                unnoticed[subject] = names

    def file_without(subjects: Iterable[str]) -> Model:
        _save_without(model, {name for subject in subjects for name in unnoticed[subject]}, path)
        return open_model(path)

    # A key may go unnoticed only because another is ignored, so all that can be put back without a change is cleared.
    blamed = list(unnoticed)
    with suppress(KeyFault, NoReference):
        bare = [each.astype("f").tobytes() for each in comparison.attempt(file_without(blamed)).computed.outputs]
        for subject in unnoticed:
            others = [each for each in blamed if each != subject]
            outputs = comparison.attempt(file_without(others)).computed.outputs
            if comparison.tolerance.error(outputs, bare) <= _NO_DIFFERENCE:
                blamed = others
        return Ignored(blamed, file_without(blamed))
    return Ignored([], model)


# What the rounding of outputs to float32 comes to is a hundred times less.
_NO_DIFFERENCE = 1e-12


def _optional(model: Model, as_defined: Attempt) -> dict[str, set[str]]:
    """By subject, the names of the tensors or the key that the reference used and a file can do without."""
    view, found = view_of(model), dict[str, set[str]]()
    for slot in slots(view):
        if slot.need >= Need.OPTIONAL and slot.name in as_defined.computed.used:
            found.setdefault(slot.local_name, set()).add(slot.name)
    for key in as_defined.computed.consulted:
        if not key.required and key.prefixed and (name := view.full_name(key)) in model.metadata:
            found[name] = {name}
    return found


def _save_without(model: Model, names: Collection[str], path: Path) -> None:
    tensors = [Tensor.copy_of(tensor) for name, tensor in model.tensors.items() if name not in names]
    save(path, {name: value for name, value in model.metadata.items() if name not in names}, tensors)
