"""Hold an importance matrix against the types chosen for a model's tensors."""

import math
from collections.abc import Iterator, Sequence

from ...errors import ConformanceError
from .encode import CALIBRATED_ENCODERS, ENCODERS
from .encoders.arithmetic import Floats
from .imatrix import Imatrix
from .mixes import Choice
from .upgrades import role_of

_TOO_COARSE_WITHOUT = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS")
# llama-imatrix collects nothing for the first, and for the second only on request.
_SELDOM_COVERED = ("embedding", "output")


def activations_for(choices: Sequence[Choice], mix: str, imatrix: Imatrix | None) -> dict[str, Floats]:
    """For each tensor whose encoder takes them, a row for each expert. A needed entry must exist and fit."""
    entries, found = imatrix.activations if imatrix else {}, {}
    if imatrix and not any(choice.tensor.name in entries for choice in choices):
        raise ConformanceError("the importance matrix names none of this model's weights; it is for another model")
    for choice in choices:
        if choice.type == choice.tensor.type:
            continue
        entry = _fitting(choice, entries.get(choice.tensor.name))
        if entry is None and _needs_entry(choice, mix):
            advice = "this one has no entry for it" if imatrix else "pass one with --imatrix"
            raise ConformanceError(
                f"{choice.tensor.name} needs an importance matrix to be {choice.type.name}; "
                f"{advice}, or give the tensor another type"
            )
        if entry is not None and choice.type.name in CALIBRATED_ENCODERS:
            found[choice.tensor.name] = entry
    return found


def _fitting(choice: Choice, entry: Floats | None) -> Floats | None:
    name, shape = choice.tensor.name, choice.tensor.shape
    columns, experts = shape[0], math.prod(shape[2:])
    if entry is None or 0 in shape:
        return None
    if entry.size == columns * experts:
        return entry.reshape(experts, columns)
    # llama-quantize overlooks this one misfit.
    if role_of(name) == "embedding":
        return None
    each = f", {columns} for each of {experts} experts" if experts > 1 else ""
    raise ConformanceError(
        f"the importance matrix has {entry.size} values for {name}, which needs {columns * experts}{each}; "
        "it is for another model"
    )


def _needs_entry(choice: Choice, mix: str) -> bool:
    if role_of(choice.tensor.name) in _SELDOM_COVERED:
        return choice.type.name not in ENCODERS
    return choice.type.name in _TOO_COARSE_WITHOUT or (choice.type.name, mix) == ("Q2_K", "Q2_K_S")


def uncovered(choices: Sequence[Choice], imatrix: Imatrix) -> Iterator[str]:
    """A sentence on the tensors that would have used an entry, and have none."""
    encoded = (each for each in choices if each.type != each.tensor.type and each.type.name in CALIBRATED_ENCODERS)
    names = [each.tensor.name for each in encoded if role_of(each.tensor.name) not in _SELDOM_COVERED]
    if lacking := [name for name in names if name not in imatrix.activations]:
        shown = ", ".join(lacking[:3]) + ", ..." * (len(lacking) > 3)
        yield f"the importance matrix lacks {len(lacking)} of {len(names)} tensors, quantized without it: {shown}"
