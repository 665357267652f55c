"""LoRA adapters for tiny models, and the models that merging them gives."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gguf_conformance.architectures import Slot
from gguf_conformance.architectures.registry import ARCHITECTURE_KEY
from gguf_conformance.container import TENSOR_TYPES, Tensor, Value
from gguf_conformance.container.lora import is_embedding

from .drafts import Draft, f32, text
from .weights import tensor_for

Matrix = NDArray[np.float32]

# They differ within an adapter, since alpha is divided by each pair's own rank.
_RANKS = (3, 4, 5, 8)


@dataclass(frozen=True, eq=False)
class Pair:
    """`up @ down` is added to the weight. Both are in numpy's order, with a matrix for each expert or head."""

    weight: str
    down: Matrix
    up: Matrix

    def tensors(self) -> tuple[Tensor, Tensor]:
        # An embedding's lora_a has a row for each token, to be looked up as the embedding's own rows are.
        a, b = (self.up, self.down.T) if is_embedding(self.weight) else (self.down, self.up)
        return _tensor(f"{self.weight}.lora_a", a), _tensor(f"{self.weight}.lora_b", b)


@dataclass(frozen=True, eq=False)
class Lora:
    pairs: tuple[Pair, ...]
    alpha: float | None = None

    def factor(self, pair: Pair) -> float:
        """An alpha of 0 means that there is none."""
        return self.alpha / pair.down.shape[-2] if self.alpha else 1.0

    def file_for(self, model: Draft) -> Draft:
        tensors = (tensor for pair in self.pairs for tensor in pair.tensors())
        return Draft(adapter_keys(model, self.alpha), {}).with_tensor(*tensors)


def adapter_keys(model: Draft, alpha: float | None) -> dict[str, Value]:
    keys = {
        ARCHITECTURE_KEY: model.metadata[ARCHITECTURE_KEY],
        "general.type": text("adapter"),
        "adapter.type": text("lora"),
    }
    return keys if alpha is None else keys | {"adapter.lora.alpha": f32(alpha)}


def is_adaptable(slot: Slot) -> bool:
    """Whether it is a loaded matrix, or a stack of them, of whatever precision."""
    return slot.loaded and len(slot.shape) <= 3 and slot.is_matrix


def lora_for(slots: Iterable[Slot], strength: float, seed: int = 0) -> Lora:
    """Each delta is about `strength` times as large as its weight, and does not depend on the other slots."""
    return Lora(tuple(_pair_for(slot, strength, seed) for slot in slots))


def _pair_for(slot: Slot, strength: float, seed: int) -> Pair:
    inputs, outputs, *stack = slot.shape
    rank = _RANKS[zlib.crc32(slot.name.encode()) % len(_RANKS)]
    down, up = (
        _numbers(tensor_for(Slot(slot.name, (*shape, *stack)), "F32", f"lora/{seed}/{half}"))
        for half, shape in (("down", (inputs, rank)), ("up", (rank, outputs)))
    )
    return Pair(slot.name, down, up * np.float32(strength))


def merged(model: Draft, adapters: Sequence[tuple[Lora, float]]) -> Draft:
    """An F32 model with each adapter added to its weights, at that scale."""
    weights: dict[str, NDArray[np.float64]] = {}
    for lora in dict.fromkeys(lora for lora, _ in adapters):
        scale = math.fsum(scale for each, scale in adapters if each is lora)
        for pair in lora.pairs:
            if pair.weight not in weights:
                weights[pair.weight] = _numbers(model.tensors[pair.weight]).astype(np.float64)
            delta = scale * lora.factor(pair) * (pair.up.astype(np.float64) @ pair.down)
            weights[pair.weight] += delta / _stored_scale(model, pair.weight)
    return model.with_tensor(*(_tensor(name, weight) for name, weight in weights.items()))


def _stored_scale(model: Draft, weight: str) -> Matrix | float:
    """A `.scale` tensor multiplies the stored weight and not the adapter, which was trained on their product."""
    scale, stack = model.tensors.get(weight.removesuffix(".weight") + ".scale"), model.tensors[weight].shape[2:]
    # One of another shape, such as Gemma 4's for its router, multiplies the input of both.
    if scale is None or scale.shape != (stack or (1,)):
        return 1.0
    return _numbers(scale).reshape(*stack, 1, 1)


def _numbers(tensor: Tensor) -> Matrix:
    return np.frombuffer(b"".join(tensor.chunks()), "<f4").reshape(tensor.shape[::-1])


def _tensor(name: str, numbers: NDArray[np.floating]) -> Tensor:
    return Tensor(name, numbers.shape[::-1], TENSOR_TYPES["F32"], lambda: [numbers.astype("<f4").tobytes()])
