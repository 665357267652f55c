"""What a declaration sees of a model: effective hparams, blocks, and which tensors are there."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..container.values import Value
from . import keys
from .key import MAX_BLOCKS, Key, KeyFault
from .slot import Need, Slot

if TYPE_CHECKING:
    from .declaration import Architecture

T = TypeVar("T")


class Provider(Protocol):
    """Where keys and tensors come from: a file, or a tiny model as it is being planned."""

    @property
    def wide(self) -> bool:
        """Whether samples take the second set of dimensions."""

    def value(self, model: ModelView, key: Key[Any]) -> Value | None: ...

    def dimensions(self, name: str) -> tuple[int, ...] | None:
        """A tensor's shape, or None if the model does not have it."""

    def chooses(self, layout: str, name: str) -> bool:
        """Whether the model uses the layout that the tensor `name` gives away."""


class StoredProvider:
    """The keys and tensor shapes of an existing model."""

    wide = False

    def __init__(self, metadata: Mapping[str, Value], shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._metadata = metadata
        self._shapes = shapes

    def value(self, model: ModelView, key: Key[Any]) -> Value | None:
        return self._metadata.get(model.full_name(key))

    def dimensions(self, name: str) -> tuple[int, ...] | None:
        return self._shapes.get(name)

    def chooses(self, layout: str, name: str) -> bool:
        return name in self._shapes


class Namespace:
    """A name prefix under which slots are made: the whole model, or one block."""

    def __init__(self, model: ModelView, prefix: str, index: int | None, mtp: bool) -> None:
        self._model = model
        self.prefix = prefix
        self.mtp = mtp
        self._index = index

    @property
    def model(self) -> ModelView:
        return self._model

    def tensor(self, name: str, *shape: int, need: Need = Need.REQUIRED, **details: Any) -> Slot:
        return Slot(self.prefix + name, shape, need, self._index, **{"mtp": self.mtp, **details})

    def weight(self, name: str, *shape: int, **details: Any) -> Slot:
        return self.tensor(f"{name}.weight", *shape, **details)

    def bias(self, name: str, *shape: int, **details: Any) -> Slot:
        return self.tensor(f"{name}.bias", *shape, **details)

    def has(self, name: str) -> bool:
        """Whether a tensor is present. In a tiny model, ask after its slot has been yielded."""
        return self.model.provider.dimensions(self.prefix + name) is not None

    def chooses(self, layout: str, name: str) -> bool:
        """Whether the tensor that marks an alternative layout is present. Each layout becomes a variant."""
        return self.model.provider.chooses(layout, self.prefix + name)

    def measure(self, name: str, axis: int, otherwise: int) -> int:
        """A size that the loader takes from a tensor rather than from a key."""
        shape = self.model.provider.dimensions(self.prefix + name)
        return otherwise if shape is None else (*shape, 1, 1, 1, 1)[axis]

    @property
    def embd(self) -> int:
        return self.model[keys.EMBEDDING_LENGTH]

    @property
    def _sizing_block(self) -> int:
        """Most loaders size every block by the values of block 0."""
        return (self._index or 0) if self.model.architecture.per_block else 0

    @property
    def heads(self) -> int:
        return self.model[keys.HEAD_COUNT][self._sizing_block]

    @property
    def kv_heads(self) -> int:
        return self.model[keys.HEAD_COUNT_KV][self._sizing_block]

    @property
    def ff(self) -> int:
        return self.model[keys.FEED_FORWARD_LENGTH][self._sizing_block]

    @property
    def expert_ff(self) -> int:
        return self.model[keys.EXPERT_FEED_FORWARD_LENGTH][self._sizing_block]

    @property
    def key_length(self) -> int:
        return self.model[keys.KEY_LENGTH_SWA if self.model.slides(self._sizing_block) else keys.KEY_LENGTH]

    @property
    def value_length(self) -> int:
        return self.model[keys.VALUE_LENGTH_SWA if self.model.slides(self._sizing_block) else keys.VALUE_LENGTH]

    @property
    def rope_length(self) -> int:
        sliding = self.model.slides(self._sizing_block)
        return self.model[keys.ROPE_DIMENSION_COUNT_SWA if sliding else keys.ROPE_DIMENSION_COUNT]


class Block(Namespace):
    def __init__(self, model: ModelView, index: int, prefix: str, mtp: bool) -> None:
        super().__init__(model, prefix, index, mtp)
        self.index = index

    def __getitem__(self, key: Key[tuple[T, ...]]) -> T:
        """This block's own entry in a per-layer key."""
        return self.model[key][self.index]

    @property
    def sliding(self) -> bool:
        return self.model.slides(self.index)


class ModelView(Namespace):
    """A model as its architecture understands it. Reading a faulty key raises `KeyFault`."""

    def __init__(self, architecture: Architecture, provider: Provider) -> None:
        self.prefix, self.mtp, self._index = "", False, None
        self.architecture = architecture
        self.provider = provider
        self._values: dict[str, Any] = {}

    @property
    def model(self) -> ModelView:
        # Not stored: a view that held itself would keep its vocabulary in memory until the cyclic collector ran.
        return self

    def __getitem__(self, key: Key[T]) -> T:
        """The effective value, under this architecture's own version of the key."""
        if key.name not in self._values:
            own = self.architecture.keys[key.name]
            self._values[key.name] = own.effective(self, self.stored(own))
        value: T = self._values[key.name]
        return value

    @property
    def consulted(self) -> list[Key[Any]]:
        """The keys whose values have been asked for so far."""
        return [self.architecture.keys[name] for name in self._values]

    def get(self, key: Key[T], otherwise: T) -> T:
        """For shared blocks: the value, if this architecture has the key at all."""
        return self[key] if key.name in self.architecture.keys else otherwise

    def stored(self, key: Key[Any]) -> Value | None:
        return self.provider.value(self, self.architecture.keys[key.name])

    def reads(self, key: Key[Any]) -> bool:
        when = self.architecture.keys[key.name].when
        return when is None or bool(when(self))

    def full_name(self, key: Key[Any]) -> str:
        return f"{self.architecture.name}.{key.name}" if key.prefixed else key.name

    def require(self, holds: object, key: Key[Any], expected: str) -> None:
        """State a condition without which the loader refuses the file."""
        if not holds:
            stored = self.stored(key)
            if stored is None:
                raise KeyFault("missing", self.full_name(key), "this model cannot do without it", expected)
            message = "the loader refuses this value"
            raise KeyFault("value", self.full_name(key), message, expected, stored.data)

    @property
    def wide(self) -> bool:
        return self.provider.wide

    @cached_property
    def block_count(self) -> int:
        count = self[keys.BLOCK_COUNT]
        self.require(0 < count <= MAX_BLOCKS, keys.BLOCK_COUNT, f"1 to {MAX_BLOCKS}")
        return count

    @cached_property
    def main_block_count(self) -> int:
        main = self.block_count - self[keys.NEXTN_PREDICT_LAYERS]
        self.require(main >= 0, keys.NEXTN_PREDICT_LAYERS, f"at most block_count, {self.block_count}")
        return main

    def block(self, index: int, prefix: str = "blk") -> Block:
        is_mtp = self.architecture.mtp is not None and index >= self.main_block_count
        return Block(self, index, f"{prefix}.{index}.", is_mtp)

    @property
    def blocks(self) -> list[Block]:
        """The main blocks."""
        return [self.block(index) for index in range(self.main_block_count)]

    @property
    def all_blocks(self) -> list[Block]:
        """The main blocks, then the MTP blocks."""
        return [self.block(index) for index in range(self.block_count)]

    def slides(self, index: int) -> bool:
        """Whether a block uses sliding-window attention."""
        key = keys.SLIDING_WINDOW_PATTERN
        return key.name in self.architecture.keys and self.reads(key) and bool(self[key][index])

    @property
    def vocab(self) -> int:
        return len(self[keys.TOKENS]) if self.reads(keys.TOKENS) else self[keys.VOCAB_SIZE]

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self[keys.TOKENS])}

    @property
    def embd_out(self) -> int:
        return self[keys.EMBEDDING_LENGTH_OUT]

    @property
    def experts(self) -> int:
        return self[keys.EXPERT_COUNT]

    @property
    def experts_used(self) -> int:
        return self[keys.EXPERT_USED_COUNT][0]
