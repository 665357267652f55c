"""Rules for a multimodal projector."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..container import Model
from .rule import Problem, rule


@rule("projector.contents", Severity.ERROR)
def projector_has_an_encoder(model: Model) -> Iterator[Problem]:
    """A projector declares an encoder, and has tensors."""
    flags = [name for name in model.metadata if name.startswith("clip.has_") and name.endswith("_encoder")]
    if not any(model.metadata[name].data is True for name in flags):
        yield Problem("clip.has_vision_encoder", True, None, "the projector declares no encoder")
    if not model.tensors:
        yield Problem("tensors", message="the projector has no tensors")
