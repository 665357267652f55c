"""The share of weights that fell back to another type, which `quantize` and `check` both report."""

import math
from collections.abc import Collection, Iterable, Iterator

from ...architectures.registry import architecture_name
from ...container import TENSOR_TYPES, Model, Tensor, TensorInfo
from ...container.file_types import main_types
from .exemptions import is_exempt

_FALLBACK_TYPES = ("IQ4_NL", "Q4_0", "Q5_0", "Q5_1", "Q8_0", "F16", "F32")


def describe_fallback(tensors: Iterable[Tensor | TensorInfo], fallen: Collection[str]) -> str:
    """The share is of all the model's weights, embeddings and norms included."""
    sizes = {tensor.name: math.prod(tensor.shape) for tensor in tensors}
    return f"{sum(sizes[name] for name in fallen) / max(sum(sizes.values()), 1):.1%} of weights fell back"


def fallen_tensors(model: Model, label: str) -> Iterator[TensorInfo]:
    """Those of a finished file whose rows are not whole blocks of the label's type, and that have a fallback's."""
    block_size, architecture = TENSOR_TYPES[main_types(label)[0]].block_size, architecture_name(model) or ""
    heads = ("output.weight",) if "output.weight" in model.tensors else ("token_embd.weight",)
    for name, tensor in model.tensors.items():
        if is_exempt(architecture, name, tensor.shape) or tensor.shape[0] % block_size == 0:
            continue
        # With such rows, Q8_0 is what the mixes ask for the head.
        if tensor.type_name in _FALLBACK_TYPES and not (name in heads and tensor.type_name == "Q8_0"):
            yield tensor
