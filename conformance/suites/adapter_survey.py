"""Find out, matrix by matrix, what a target does with an adapter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gguf_conformance.generators.adapters import Lora, Pair

from ..targets.worker import Failure
from .adapter_runs import Gap, Rig


@dataclass
class Survey:
    """Each matrix is in one of the first four."""

    sound: list[str] = field(default_factory=list)
    # Those that agree, but whose deltas do too little for that to mean anything.
    unfelt: list[str] = field(default_factory=list)
    wrong: dict[str, Gap] = field(default_factory=dict)
    failed: dict[str, Failure] = field(default_factory=dict)
    # What is amiss with the sound ones in one adapter, though each is right alone.
    together: Gap | Failure | None = None


def survey(rig: Rig, lora: Lora) -> Survey:
    found = Survey()
    movements = _movements(rig, lora.pairs, found)
    felt = [pair for pair, moved in movements.items() if moved >= rig.least_felt]
    # A skipped matrix is among these, so it does not stand in the way of checking the others all at once.
    still = [pair for pair in movements if pair not in felt]
    if not _all_agree(rig, "still", still):
        still = _sift(rig, still, movements, found)
    if not _all_agree(rig, "whole", felt):
        felt = _sift(rig, felt, movements, found)
        outcome = _compare(rig, "whole", felt) if len(felt) > 1 else None
        found.together = None if isinstance(outcome, Gap) and outcome.agrees else outcome
    found.sound, found.unfelt = [pair.weight for pair in felt], [pair.weight for pair in still]
    return found


def _movements(rig: Rig, pairs: Sequence[Pair], found: Survey) -> dict[Pair, float]:
    """For each pair with which the target runs at all."""
    movements = rig.movements(pairs[0].weight if len(pairs) == 1 else "each", [Lora((pair,)) for pair in pairs])
    if not isinstance(movements, Failure):
        return dict(zip(pairs, movements, strict=True))
    if len(pairs) == 1:
        found.failed[pairs[0].weight] = movements
        return {}
    # Not by halves, since each crash costs a new worker.
    return {pair: moved for each in pairs for pair, moved in _movements(rig, [each], found).items()}


def _compare(rig: Rig, label: str, pairs: Sequence[Pair]) -> Gap | Failure:
    return rig.compare(label, [(Lora(tuple(pairs)), 1.0)])


def _all_agree(rig: Rig, label: str, pairs: Sequence[Pair]) -> bool:
    if not pairs:
        return True
    outcome = _compare(rig, label, pairs)
    return isinstance(outcome, Gap) and outcome.agrees


def _alone(rig: Rig, pair: Pair, moved: float) -> Gap | Failure:
    if moved == 0:
        # The adapted outputs are known to be the original's, which saves most of the time that a skipped matrix takes.
        effect = rig.effect_of_merging(pair.weight, Lora((pair,)))
        if not isinstance(effect, Failure) and effect > rig.tolerance:
            return Gap(from_merged=effect, from_original=0.0, tolerance=rig.tolerance)
    return _compare(rig, pair.weight, [pair])


def _sift(rig: Rig, pairs: Sequence[Pair], movements: Mapping[Pair, float], found: Survey) -> list[Pair]:
    """Those that are right alone. The others are recorded."""
    right = []
    for pair in pairs:
        outcome = _alone(rig, pair, movements[pair])
        if isinstance(outcome, Failure):
            found.failed[pair.weight] = outcome
        elif outcome.agrees:
            right.append(pair)
        else:
            found.wrong[pair.weight] = outcome
    return right
