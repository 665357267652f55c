"""Rules for the files that go beside a model: projectors, LoRA adapters and importance matrices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from gguf_conformance.reports import Severity

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name
from ..container import Model, ValueType
from .rule import Problem, rule
from .values import Data

Role = Literal["model", "projector", "adapter", "imatrix"]


def role_of(model: Model) -> Role:
    stated = model.metadata.get("general.type")
    if stated and stated.data == "imatrix":
        return "imatrix"
    if (stated and stated.data == "adapter") or "adapter.type" in model.metadata:
        return "adapter"
    return "projector" if architecture_name(model) == "clip" else "model"


@dataclass(frozen=True)
class Outline:
    """Enough of a file to tell whether another fits it."""

    name: str
    role: Role
    architecture: str | None
    shapes: Mapping[str, tuple[int, ...]]
    # A model's embedding length, or the one that a projector says it produces.
    width: int | None

    @classmethod
    def of(cls, model: Model) -> "Outline":
        name = architecture_name(model)
        widths = (f"{name}.embedding_length", "clip.vision.projection_dim", "clip.audio.projection_dim")
        stated = (value.data for key in widths if (value := model.metadata.get(key)) and value.type is ValueType.U32)
        shapes = {tensor.name: (*tensor.shape, 1, 1)[: max(len(tensor.shape), 2)] for tensor in model.tensors.values()}
        return cls(model.path.name, role_of(model), name, shapes, next(stated, None))


@dataclass(frozen=True)
class Fit:
    companion: Outline
    base: Outline


def _wrong_keys(model: Model, wanted: Mapping[str, ValueType | str]) -> Iterator[Problem]:
    """Each key must have that type, or be that text."""
    for name, expected in wanted.items():
        value = model.metadata.get(name)
        if isinstance(expected, str) and (value is None or value.data != expected):
            yield Problem(name, expected, value and value.plain())
        elif isinstance(expected, ValueType) and (value is None or value.type is not expected):
            yield Problem(name, expected.label, value and value.type_label)


def _half_pairs(model: Model, first: str, second: str) -> Iterator[Problem]:
    for name in model.tensors:
        for own, other in ((first, second), (second, first)):
            if name.endswith(own) and (partner := name.removesuffix(own) + other) not in model.tensors:
                yield Problem(
                    partner, message=f"missing, though the other half of its {first} and {second} pair is there"
                )
    if not any(name.endswith((first, second)) for name in model.tensors):
        yield Problem("tensors", message=f"the file has no {first} and {second} tensors")


@rule("adapter.keys", Severity.ERROR, says="llama.cpp needs these keys to load an adapter")
def adapter_is_declared(model: Model) -> Iterator[Problem]:
    """A LoRA adapter says what it is and which architecture it is for. Its alpha, if given, is an f32."""
    alpha = {"adapter.lora.alpha": ValueType.F32} if "adapter.lora.alpha" in model.metadata else {}
    return _wrong_keys(
        model, {"general.type": "adapter", "adapter.type": "lora", ARCHITECTURE_KEY: ValueType.STRING, **alpha}
    )


@rule("adapter.pairs", Severity.ERROR)
def adapter_tensors_are_paired(model: Model) -> Iterator[Problem]:
    """An adapter's tensors are `lora_a` and `lora_b` pairs of one rank. Norms are allowed, and ignored."""
    yield from _half_pairs(model, ".lora_a", ".lora_b")
    shapes = Outline.of(model).shapes
    for name, shape in shapes.items():
        if not name.endswith((".lora_a", ".lora_b", "_norm.weight")):
            yield Problem(name, message="not a LoRA tensor")
        elif name.endswith(".lora_a") and (other := shapes.get(name[:-1] + "b")):
            # The embedding's pair is stored the other way round.
            rank = shape[0] if "token_embd" in name else shape[1]
            if rank != other[0]:
                yield Problem(name, other[0], rank, "its rank is not that of its lora_b; it may be transposed")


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
            product = (b[1], a[1]) if "token_embd" in name else (a[0], b[1])
            if base.shapes.get(weight, ())[:2] != product:
                yield Problem(weight, base.shapes.get(weight), product, message)


@rule("projector.contents", Severity.ERROR)
def projector_has_an_encoder(model: Model) -> Iterator[Problem]:
    """A projector declares an encoder, and has tensors."""
    flags = [name for name in model.metadata if name.startswith("clip.has_") and name.endswith("_encoder")]
    if not any(model.metadata[name].data is True for name in flags):
        yield Problem("clip.has_vision_encoder", True, None, "the projector declares no encoder")
    if not model.tensors:
        yield Problem("tensors", message="the projector has no tensors")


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


@rule("imatrix.contents", Severity.ERROR, says="llama-quantize needs these keys")
def imatrix_is_whole(model: Model) -> Iterator[Problem]:
    """An importance matrix has its three keys, and F32 sums and counts for each weight."""
    wanted = {
        "imatrix.datasets": ValueType.ARRAY,
        "imatrix.chunk_count": ValueType.U32,
        "imatrix.chunk_size": ValueType.U32,
    }
    yield from _wrong_keys(model, wanted)
    yield from _half_pairs(model, ".in_sum2", ".counts")
    for name, tensor in model.tensors.items():
        if name.endswith((".in_sum2", ".counts")) and tensor.type_name != "F32":
            yield Problem(name, "F32", tensor.type_name, "sums and counts must be F32")


@rule("imatrix.zeros", Severity.WARNING)
def imatrix_covers_every_weight(data: Data) -> Iterator[Problem]:
    """Calibration reached every weight and expert.

    One with no activations is quantized blind, or not at all at the smallest types.
    """
    for name, scan in data.each():
        if scan.zero_rows and name.endswith((".in_sum2", ".counts")):
            yield Problem(
                name, 0, f"{scan.zero_rows} of {scan.rows}", "no activations were seen; calibrate on more text"
            )


@rule("imatrix.fit", Severity.ERROR)
def imatrix_fits_its_model(fit: Fit) -> Iterator[Problem]:
    """An importance matrix has a sum for each column of the model's weights."""
    for name, shape in fit.companion.shapes.items():
        weight = fit.base.shapes.get(name.removesuffix(".in_sum2")) if name.endswith(".in_sum2") else None
        if weight and weight[0] != shape[0]:
            yield Problem(name, weight[0], shape[0], f"the importance matrix does not fit {fit.base.name}")


OWN_RULES = {
    "adapter": (adapter_is_declared, adapter_tensors_are_paired),
    "projector": (projector_has_an_encoder,),
    "imatrix": (imatrix_is_whole,),
}
FIT_RULES = {
    "adapter": adapter_fits_its_model,
    "projector": projector_fits_its_model,
    "imatrix": imatrix_fits_its_model,
}
