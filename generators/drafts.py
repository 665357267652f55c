"""A model held in memory, to be altered and written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gguf_conformance.container import TENSOR_TYPES, Model, Tensor, Value, ValueType, open_model, save
from gguf_conformance.container.model import SPLIT_COUNT, SPLIT_NO, SPLIT_TENSOR_COUNT
from gguf_conformance.container.saver import encode

from .models import metadata_of
from .plan import plan
from .recipes import Recipe, find_recipe
from .weights import tensor_for


def u32(number: int) -> Value:
    return Value(ValueType.U32, number)


def f32(number: float) -> Value:
    return Value(ValueType.F32, number)


def text(string: str) -> Value:
    return Value(ValueType.STRING, string)


def held(tensor: Tensor, data: bytes | None = None) -> Tensor:
    """The tensor with its own data, or with other data, in memory."""
    chunks = [b"".join(tensor.chunks()) if data is None else data]
    return replace(tensor, chunks=lambda: chunks)


def zeros(name: str, shape: tuple[int, ...], type_name: str = "F32") -> Tensor:
    tensor_type = TENSOR_TYPES[type_name]
    return Tensor(name, shape, tensor_type, lambda: [bytes(tensor_type.byte_count(shape))])


def ones(name: str, shape: tuple[int, ...]) -> Tensor:
    tensor = zeros(name, shape)
    return held(tensor, b"\0\0\x80\x3f" * (tensor.type.byte_count(shape) // 4))


@dataclass(frozen=True)
class Draft:
    metadata: dict[str, Value]
    tensors: dict[str, Tensor]

    @classmethod
    def of(cls, recipe: Recipe | str, seed: int = 0) -> "Draft":
        recipe = find_recipe(recipe) if isinstance(recipe, str) else recipe
        planned = plan(recipe.architecture, recipe.variant)
        tensors = (held(tensor_for(slot, recipe.variant.tensor_type, f"{seed}/{recipe.id}")) for slot in planned.slots)
        return cls(metadata_of(recipe, planned), {tensor.name: tensor for tensor in tensors})

    @classmethod
    def read(cls, path: Path) -> "Draft":
        return cls.holding(open_model(path))

    @classmethod
    def holding(cls, model: Model) -> "Draft":
        stored = (each for file in model.files for each in file.tensor_chunks())
        return cls(model.metadata, {info.name: held(Tensor.copy_of(info), b"".join(chunks)) for info, chunks in stored})

    def keys(self, changes: Mapping[str, Value | None]) -> "Draft":
        """None removes a key."""
        changed = {**self.metadata, **changes}
        return replace(self, metadata={name: value for name, value in changed.items() if value is not None})

    def items(self, name: str, changes: Mapping[int, Any]) -> "Draft":
        """Other items in an array."""
        array = self.metadata[name]
        return self.keys({name: replace(array, data=tuple(changes.get(*each) for each in enumerate(array.data)))})

    def token_id(self, token: str) -> int:
        return int(self.metadata["tokenizer.ggml.tokens"].data.index(token))

    def without(self, *names: str) -> "Draft":
        return replace(self, tensors={name: each for name, each in self.tensors.items() if name not in names})

    def with_tensor(self, *tensors: Tensor) -> "Draft":
        return replace(self, tensors=self.tensors | {tensor.name: tensor for tensor in tensors})

    def data(self, name: str) -> bytes:
        return b"".join(self.tensors[name].chunks())

    def with_data(self, name: str, data: bytes) -> "Draft":
        """Other bytes at the start of a tensor."""
        return self.with_tensor(held(self.tensors[name], data + self.data(name)[len(data) :]))

    def reshaped(self, name: str) -> "Draft":
        """One tensor with a longer last dimension."""
        *leading, last = self.tensors[name].shape
        return self.with_tensor(ones(name, (*leading, last + 1)))

    def shards(self, sizes: Sequence[int], prefix: str = "model") -> dict[str, "Draft"]:
        """As llama-gguf-split names and numbers them, with this many tensors in each but the last."""
        names, count, shards = list(self.tensors), len(sizes) + 1, {}
        for number, size in enumerate([*sizes, len(names)]):
            own, names = names[:size], names[size:]
            split = {
                SPLIT_NO: Value(ValueType.U16, number),
                SPLIT_COUNT: Value(ValueType.U16, count),
                SPLIT_TENSOR_COUNT: Value(ValueType.I32, len(self.tensors)),
            }
            shard = Draft((self.metadata if number == 0 else {}) | split, {name: self.tensors[name] for name in own})
            shards[f"{prefix}-{number + 1:05d}-of-{count:05d}.gguf"] = shard
        return shards

    def encode(self, **options: Any) -> bytes:
        return b"".join(encode(self.metadata, list(self.tensors.values()), **options))

    def write(self, path: Path, **options: Any) -> Path:
        save(path, self.metadata, list(self.tensors.values()), **options)
        return path
