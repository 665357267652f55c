"""What rules need to know of the files that go beside a model: projectors, LoRA adapters and importance matrices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..architectures import KeyFault
from ..architectures.registry import architecture_name, is_declared, view_of
from ..container import Model, Value, ValueType
from ..container.edits import SetKey
from .encoders import encoders_of
from .key_types import retyped
from .mend import Mend
from .rule import Problem

Role = Literal["model", "projector", "adapter", "imatrix"]


def role_of(model: Model) -> Role:
    stated = model.metadata.get("general.type")
    if stated and stated.data == "imatrix":
        return "imatrix"
    if (stated and stated.data == "adapter") or "adapter.type" in model.metadata:
        return "adapter"
    return "projector" if architecture_name(model) == "clip" or (stated and stated.data == "mmproj") else "model"


@dataclass(frozen=True)
class Outline:
    """Enough of a file to tell whether another fits it."""

    name: str
    role: Role
    architecture: str | None
    shapes: Mapping[str, tuple[int, ...]]
    # A model's embedding length, or the width of a projector's output. None if a fault hides it.
    width: int | None
    # The key or tensor that gives that width.
    width_from: str
    # How many embeddings, side by side, a model takes for each patch or frame. None if its architecture is unknown.
    inputs: int | None = None

    @classmethod
    def of(cls, model: Model) -> "Outline":
        name, role = architecture_name(model), role_of(model)
        shapes = {tensor.name: (*tensor.shape, 1, 1)[: max(len(tensor.shape), 2)] for tensor in model.tensors.values()}
        if role == "projector":
            outputs = [each.output for each in encoders_of(model)]
            is_clear = len({output and output[1] for output in outputs}) == 1
            subject, width = outputs[0] if is_clear and outputs[0] else ("", None)
            return cls(model.path.name, role, name, shapes, width, subject)
        value = model.metadata.get(key := f"{name}.embedding_length")
        width = value.data if value and value.type is ValueType.U32 else None
        return cls(model.path.name, role, name, shapes, width, key, _inputs(model))


def _inputs(model: Model) -> int | None:
    """Deepstack models add features from within the encoder to their first blocks, each as wide as the embedding."""
    view = view_of(model)
    keys = view.architecture.keys
    try:
        if "n_deepstack_layers" in keys:
            return 1 + int(view[keys["n_deepstack_layers"]])
        if "deepstack_mapping" in keys:
            return 1 + len({index for index in view[keys["deepstack_mapping"]] if index >= 0})
    except KeyFault:
        return None
    return 1 if is_declared(view) else None


def wrong_keys(model: Model, wanted: Mapping[str, ValueType | str]) -> Iterator[Problem]:
    """Each key must have that type, or be that text."""
    for name, expected in wanted.items():
        value = model.metadata.get(name)
        if isinstance(expected, str) and (value is None or value.data != expected):
            # A file that says it is something else may be just that.
            mend = Mend(
                "added, with the one value that llama.cpp takes", (SetKey(name, Value(ValueType.STRING, expected)),)
            )
            yield Problem(name, expected, value and value.plain(), mend=None if value else mend)
        elif isinstance(expected, ValueType) and (value is None or value.type is not expected):
            yield Problem(
                name, expected.label, value and value.type_label, mend=retyped(name, value, expected) if value else None
            )


def half_pairs(model: Model, first: str, second: str) -> Iterator[Problem]:
    for name in model.tensors:
        for own, other in ((first, second), (second, first)):
            if name.endswith(own) and (partner := name.removesuffix(own) + other) not in model.tensors:
                yield Problem(
                    partner, message=f"missing, though the other half of its {first} and {second} pair is there"
                )
    if not any(name.endswith((first, second)) for name in model.tensors):
        yield Problem("tensors", message=f"the file has no {first} and {second} tensors")
