"""What rules need to know of the files that go beside a model: projectors, LoRA adapters and importance matrices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..architectures.registry import architecture_name
from ..container import Model, ValueType
from .rule import Problem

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


def wrong_keys(model: Model, wanted: Mapping[str, ValueType | str]) -> Iterator[Problem]:
    """Each key must have that type, or be that text."""
    for name, expected in wanted.items():
        value = model.metadata.get(name)
        if isinstance(expected, str) and (value is None or value.data != expected):
            yield Problem(name, expected, value and value.plain())
        elif isinstance(expected, ValueType) and (value is None or value.type is not expected):
            yield Problem(name, expected.label, value and value.type_label)


def half_pairs(model: Model, first: str, second: str) -> Iterator[Problem]:
    for name in model.tensors:
        for own, other in ((first, second), (second, first)):
            if name.endswith(own) and (partner := name.removesuffix(own) + other) not in model.tensors:
                yield Problem(
                    partner, message=f"missing, though the other half of its {first} and {second} pair is there"
                )
    if not any(name.endswith((first, second)) for name in model.tensors):
        yield Problem("tensors", message=f"the file has no {first} and {second} tensors")
