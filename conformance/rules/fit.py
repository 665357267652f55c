"""Rules that hold a companion against the model that it goes with."""

from collections.abc import Iterator
from dataclasses import dataclass

from gguf_conformance.reports import Severity

from ..architectures.registry import ARCHITECTURE_KEY
from ..container.lora import is_embedding
from .companions import Outline
from .rule import Problem, rule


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
    """A projector produces embeddings as wide as its model's.

    Old projectors state another width than they produce, so it is enough that a tensor outside the encoder has it.
    """
    projector, base = fit.companion, fit.base
    sizes = {size for name, shape in projector.shapes.items() if not name.startswith(("v.", "a.")) for size in shape}
    if base.width not in sizes and (sizes or base.width != projector.width):
        yield Problem(
            "clip.vision.projection_dim", base.width, projector.width, f"the projector does not fit {base.name}"
        )


@rule("imatrix.fit", Severity.ERROR)
def imatrix_fits_its_model(fit: Fit) -> Iterator[Problem]:
    """An importance matrix has a sum for each column of the model's weights."""
    for name, shape in fit.companion.shapes.items():
        weight = fit.base.shapes.get(name.removesuffix(".in_sum2")) if name.endswith(".in_sum2") else None
        if weight and weight[0] != shape[0]:
            yield Problem(name, weight[0], shape[0], f"the importance matrix does not fit {fit.base.name}")


FIT_RULES = {
    "adapter": adapter_fits_its_model,
    "projector": projector_fits_its_model,
    "imatrix": imatrix_fits_its_model,
}
