"""Rules for a LoRA adapter."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures.registry import ARCHITECTURE_KEY
from ..container import Model, ValueType
from ..container.lora import is_embedding
from .companions import Outline, half_pairs, wrong_keys
from .rule import Problem, rule


@rule("adapter.keys", Severity.ERROR, says="llama.cpp needs these keys to load an adapter")
def adapter_is_declared(model: Model) -> Iterator[Problem]:
    """A LoRA adapter says what it is and which architecture it is for. Its alpha, if given, is an f32."""
    alpha = {"adapter.lora.alpha": ValueType.F32} if "adapter.lora.alpha" in model.metadata else {}
    return wrong_keys(
        model, {"general.type": "adapter", "adapter.type": "lora", ARCHITECTURE_KEY: ValueType.STRING, **alpha}
    )


@rule("adapter.pairs", Severity.ERROR)
def adapter_tensors_are_paired(model: Model) -> Iterator[Problem]:
    """An adapter's tensors are `lora_a` and `lora_b` pairs of one rank. Norms are allowed, and ignored."""
    yield from half_pairs(model, ".lora_a", ".lora_b")
    shapes = Outline.of(model).shapes
    for name, shape in shapes.items():
        if not name.endswith((".lora_a", ".lora_b", "_norm.weight")):
            yield Problem(name, message="not a LoRA tensor")
        elif name.endswith(".lora_a") and (other := shapes.get(name[:-1] + "b")):
            # The embedding's pair is stored the other way round.
            rank = shape[0] if is_embedding(name.removesuffix(".lora_a")) else shape[1]
            if rank != other[0]:
                yield Problem(name, other[0], rank, "its rank is not that of its lora_b; it may be transposed")
