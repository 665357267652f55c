"""Rules that hold a companion against the model that it goes with."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from ..architectures.registry import ARCHITECTURE_KEY
from ..container.lora import is_embedding
from .companions import Outline
from .rule import Blocked, Problem, rule


@dataclass(frozen=True)
class Fit:
    companion: Outline
    base: Outline


@rule("adapter.fit", Severity.ERROR)
def adapter_fits_its_model(fit: Fit) -> Iterator[Problem]:
    """An adapter has its model's architecture, and each pair has the shape of one of the model's tensors."""
    adapter, base = fit.companion, fit.base
    message = f"the adapter does not fit {base.name}"
    if adapter.architecture != base.architecture:
        yield Problem(ARCHITECTURE_KEY, base.architecture, adapter.architecture, message)
        return
    for name, a in adapter.shapes.items():
        if name.endswith(".lora_a") and (b := adapter.shapes.get(name[:-1] + "b")):
            weight = name.removesuffix(".lora_a")
            product = (b[1], a[1]) if is_embedding(weight) else (a[0], b[1])
            if base.shapes.get(weight, ())[:2] != product:
                yield Problem(weight, base.shapes.get(weight), product, message)


@rule("projector.fit", Severity.ERROR)
def projector_fits_its_model(fit: Fit) -> Iterator[Problem]:
    """A projector's output is as wide as its model's input.

    That is the embedding length, and as much again for each deepstack layer. The output's width is found as llama.cpp
    finds it, which for most types is from a tensor: `projection_dim` is often another number.
    """
    projector, base = fit.companion, fit.base
    if projector.width is None or not base.width:
        raise Blocked("a fault hides the width of the projector's output, or of the model's input")
    if base.inputs is None and projector.width % base.width == 0:
        if projector.width != base.width:
            raise Blocked("it is not known how many embeddings the model takes side by side")
    elif projector.width != (wanted := base.width * (base.inputs or 1)):
        detail = f"{base.width} for the embedding, and for each deepstack layer" if wanted != base.width else None
        message = f"the projector's output is not as wide as the input of {base.name}; get that model's own projector"
        yield Problem(projector.width_from, wanted, projector.width, message, detail)


@rule("imatrix.fit", Severity.ERROR)
def imatrix_fits_its_model(fit: Fit) -> Iterator[Problem]:
    """An importance matrix has a sum for each column of the model's weights, and for each expert.

    llama-quantize stops at a weight with another number of sums, except for the embedding.
    """
    base = fit.base
    sums = {name: shape for name, shape in fit.companion.shapes.items() if name.endswith(".in_sum2")}
    weights = {name: weight for name in sums if (weight := base.shapes.get(name.removesuffix(".in_sum2")))}
    if sums and not weights:
        yield Problem(next(iter(sums)), message=f"the importance matrix names none of the weights of {base.name}")
    for name, weight in weights.items():
        shape, columns, matrices = sums[name], weight[0], math.prod(weight[2:])
        # Only the total counts: the sums are in one row for a stack that is not of experts, or from the older format.
        if math.prod(shape) == columns * matrices or name == "token_embd.weight.in_sum2":
            continue
        if shape[0] == columns and "exps." in name:
            yield Problem(
                name, matrices, shape[1], f"the importance matrix is for another number of experts than {base.name} has"
            )
        else:
            yield Problem(name, columns * matrices, math.prod(shape), f"the importance matrix does not fit {base.name}")


FIT_RULES = {
    "adapter": adapter_fits_its_model,
    "projector": projector_fits_its_model,
    "imatrix": imatrix_fits_its_model,
}
