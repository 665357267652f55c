"""A model held in memory, to be altered and written."""

import math
from dataclasses import dataclass, replace

from gguf_conformance.architectures import Shape
from gguf_conformance.architectures.shape import StoredSource
from gguf_conformance.container import TENSOR_TYPES, Tensor, Value, ValueType, open_model, save
from gguf_conformance.generators.cases import find_case
from gguf_conformance.generators.models import metadata_of
from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.weights import tensor_for


def u32(number):
    return Value(ValueType.U32, number)


def text(string):
    return Value(ValueType.STRING, string)


def held(tensor, data=None):
    data = b"".join(tensor.chunks()) if data is None else data
    return replace(tensor, chunks=lambda: [data])


def zeros(name, shape, type_name="F32"):
    tensor_type = TENSOR_TYPES[type_name]
    return Tensor(name, shape, tensor_type, lambda: [bytes(tensor_type.byte_count(shape))])


@dataclass(frozen=True)
class Draft:
    metadata: dict
    tensors: dict

    @classmethod
    def of(cls, case):
        case = find_case(case) if isinstance(case, str) else case
        planned = plan(case.architecture, case.variant)
        tensors = (held(tensor_for(slot, case.variant.tensor_type, f"0/{case.id}")) for slot in planned.slots)
        return cls(metadata_of(case, planned), {tensor.name: tensor for tensor in tensors})

    @classmethod
    def read(cls, path):
        model = open_model(path)
        return cls(model.metadata, {name: held(Tensor.copy_of(info)) for name, info in model.tensors.items()})

    def keys(self, changes):
        """None removes a key."""
        metadata = {name: value for name, value in (self.metadata | changes).items() if value is not None}
        return replace(self, metadata=metadata)

    def without(self, *names):
        return replace(self, tensors={name: each for name, each in self.tensors.items() if name not in names})

    def with_tensor(self, tensor):
        return replace(self, tensors=self.tensors | {tensor.name: tensor})

    def reshaped(self, name):
        """One tensor with a longer last dimension."""
        *leading, last = self.tensors[name].shape
        return self.with_tensor(zeros(name, (*leading, last + 1)))

    def bit_flipped(self, name):
        data = bytearray(b"".join(self.tensors[name].chunks()))
        data[math.floor(len(data) / 8) * 4] ^= 1
        return self.with_tensor(held(self.tensors[name], bytes(data)))

    def shape(self, architecture):
        return Shape(architecture, StoredSource(self.metadata, {n: each.shape for n, each in self.tensors.items()}))

    def write(self, path, **options):
        save(path, self.metadata, list(self.tensors.values()), **options)
        return path
