"""What a declaration sees of a model: effective hparams, blocks, and which tensors are there.

The modules in `keys/` compute defaults from a view, so the view cannot import them and goes by the keys' names.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, Unpack

from ..container.values import Value
from .key import MAX_BLOCKS, Ints, Key, KeyFault
from .slot import Slot, SlotDetails

if TYPE_CHECKING:
    from .description import Architecture

T = TypeVar("T")


@dataclass(frozen=True)
class Breach:
    """A key or tensor with which the loader accepts the file and the graph cannot run."""

    subject: str
    expected: str | None
    actual: object
    # Only an MTP block is affected.
    mtp: bool
    # Why, where the model is sound and llama.cpp lacks a graph for it.
    limit: str | None = None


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

    def tensor(self, name: str, *shape: int, **details: Unpack[SlotDetails]) -> Slot:
        details.setdefault("mtp", self.mtp)
        return Slot(self.prefix + name, shape, block=self._index, **details)

    def weight(self, name: str, *shape: int, **details: Unpack[SlotDetails]) -> Slot:
        return self.tensor(f"{name}.weight", *shape, **details)

    def bias(self, name: str, *shape: int, **details: Unpack[SlotDetails]) -> Slot:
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

    def assume(self, holds: object, key: Key[Any], expected: str) -> bool:
        """State a condition without which the graph fails, though the loader accepts the file."""
        if not holds:
            self._breach(key, expected)
        return bool(holds)

    def lacks_graph(self, when: object, subject: Key[Any] | str, why: str) -> None:
        """State a sound form of the model that llama.cpp loads and cannot run, and the key or tensor that marks it."""
        if when:
            self._breach(subject, None, why)

    def _breach(self, subject: Key[Any] | str, expected: str | None, limit: str | None = None) -> None:
        if isinstance(subject, str):
            name, stored = self.prefix + subject, None
        else:
            name, stored = self.model.full_name(subject), self.model.stored(subject)
        self.model.breaches.append(Breach(name, expected, stored and stored.data, self.mtp, limit))

    @property
    def embd(self) -> int:
        return self.model._number("embedding_length")

    @property
    def _sizing_block(self) -> int:
        """Most loaders size every block by the values of block 0."""
        return (self._index or 0) if self.model.architecture.per_block else 0

    def _entry(self, name: str) -> int:
        per_layer: Key[Ints] = self.model.architecture.keys[name]
        return self.model[per_layer][self._sizing_block]

    def _head_length(self, name: str) -> int:
        """Sliding-window blocks have a key of their own for each length."""
        return self.model._number(f"{name}_swa" if self.model.slides(self._sizing_block) else name)

    @property
    def heads(self) -> int:
        return self._entry("attention.head_count")

    @property
    def kv_heads(self) -> int:
        return self._entry("attention.head_count_kv")

    @property
    def ff(self) -> int:
        return self._entry("feed_forward_length")

    @property
    def expert_ff(self) -> int:
        return self._entry("expert_feed_forward_length")

    @property
    def key_length(self) -> int:
        return self._head_length("attention.key_length")

    @property
    def value_length(self) -> int:
        return self._head_length("attention.value_length")

    @property
    def rope_length(self) -> int:
        return self._head_length("rope.dimension_count")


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
        # What the declaration has found so far that its graph cannot take.
        self.breaches: list[Breach] = []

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

    def _number(self, name: str) -> int:
        key: Key[int] = self.architecture.keys[name]
        return self[key]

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
        key: Key[int] = self.architecture.keys["block_count"]
        self.require(0 < self[key] <= MAX_BLOCKS, key, f"1 to {MAX_BLOCKS}")
        return self[key]

    @cached_property
    def main_block_count(self) -> int:
        mtp_blocks: Key[int] = self.architecture.keys["nextn_predict_layers"]
        main = self.block_count - self[mtp_blocks]
        self.require(main >= 0, mtp_blocks, f"at most block_count, {self.block_count}")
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
        pattern = self.architecture.keys.get("attention.sliding_window_pattern")
        return pattern is not None and self.reads(pattern) and bool(self[pattern][index])

    @property
    def _tokens(self) -> Key[tuple[str, ...]]:
        return self.architecture.keys["tokenizer.ggml.tokens"]

    @property
    def vocab(self) -> int:
        return len(self[self._tokens]) if self.reads(self._tokens) else self._number("vocab_size")

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self[self._tokens])}

    @property
    def embd_out(self) -> int:
        return self._number("embedding_length_out")

    @property
    def experts(self) -> int:
        return self._number("expert_count")

    @property
    def experts_used(self) -> int:
        per_layer: Key[Ints] = self.architecture.keys["expert_used_count"]
        return self[per_layer][0]
