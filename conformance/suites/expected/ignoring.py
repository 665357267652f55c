"""Find the optional tensors and hparams that a target takes no notice of, by leaving each out of a tiny model."""

from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from gguf_conformance.generators.drafts import Draft

from ...architectures import KeyFault, Need
from ...architectures.inventory import slots
from ...architectures.registry import view_of
from ...container import Model
from ...reference.forward import NoReference
from .comparison import Attempt, Comparison
from .readings import Reading

# What the rounding of outputs to float32 comes to is a hundred times less.
_NO_DIFFERENCE = 1e-12


@dataclass(frozen=True)
class Ignored:
    # Those that make a difference to the reference. A tensor is named without its block.
    subjects: list[str]
    # The file without those.
    rest: Reading


def find_ignored(comparison: Comparison, as_defined: Attempt, folder: Path) -> Ignored:
    whole, path = Draft.holding(comparison.model), folder / "without-ignored.gguf"
    unnoticed = {}
    for subject, names in _optional(comparison.model, as_defined).items():
        with closing(comparison.trial.session(_write_without(whole, names, path))) as session:
            if session.call("evaluate", comparison.evaluation) == comparison.actual:
                unnoticed[subject] = names

    def lacking(subjects: Iterable[str]) -> Reading:
        return Reading(frozenset(name for subject in subjects for name in unnoticed[subject]))

    # A key may go unnoticed only because another is ignored, so all that can be put back without a change is cleared.
    blamed = list(unnoticed)
    with suppress(KeyFault, NoReference):
        for subject in unnoticed:
            others = [each for each in blamed if each != subject]
            if _give_the_same(comparison, lacking(unnoticed), lacking(others)):
                blamed = others
        # For `--keep`.
        _write_without(whole, lacking(blamed).without, path)
        return Ignored(blamed, lacking(blamed))
    return Ignored([], Reading())


def _write_without(whole: Draft, names: Collection[str], path: Path) -> Path:
    # ext4 writes a file out to the disk at once if it replaces another.
    path.unlink(missing_ok=True)
    return whole.without(*names).keys(dict.fromkeys(names)).write(path)


def _give_the_same(comparison: Comparison, one: Reading, other: Reading) -> bool:
    """A sequence at a time, since the first nearly always tells them apart."""
    for tokens in comparison.evaluation.sequences:
        evaluation = comparison.evaluation._replace(sequences=(tokens,))
        (given,), expected = (comparison.readings.computed(each, evaluation).outputs for each in (one, other))
        if comparison.tolerance.error(expected, [given.astype("f").tobytes()]) > _NO_DIFFERENCE:
            return False
    return True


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
