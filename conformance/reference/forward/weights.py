"""A model's hparams and tensors as a forward pass uses them, with ties, biases, scales and rotations resolved."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ...architectures import Key, ModelView, keys
from ...architectures.view import Block
from ...container import TensorInfo
from .arrays import Array, Tokens
from .definition import Departure, NoReference
from .hadamard import Hadamard
from .storage import Storage, row_count

T = TypeVar("T")


@dataclass
class Pass:
    """One sequence on its way through one model."""

    view: ModelView
    storage: Storage
    hadamard: Hadamard | None
    positions: Tokens
    departures: frozenset[Departure] = frozenset()
    # Whether to fill `outputs` and `parts`, which grow with the number of blocks.
    records: bool = False
    # The pass through the main blocks, for an MTP block that reads what they kept.
    trunk: ModelWeights | None = None
    # The model that this one drafts for, which may lend it an embedding and a head.
    lender: ModelWeights | None = None

    # Each block's number and output, in the order in which they ran.
    outputs: list[tuple[int, Array]] = field(default_factory=list)
    # By block and part, the values that a graph may give that part's name.
    parts: dict[tuple[int, str], list[Array]] = field(default_factory=dict)
    # The hidden state that an MTP block goes on from.
    state: Array | None = None
    # By block, the keys and values that others attend to.
    shared_cache: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    # The tensors that were read, and the departures that were on the way.
    used: set[str] = field(default_factory=set)
    offered: set[Departure] = field(default_factory=set)


class Weights:
    """Those under one prefix. A *stem* is a tensor's name without that prefix and without `.weight`."""

    def __init__(self, run: Pass, prefix: str = "") -> None:
        self.run, self.view, self.storage, self.prefix = run, run.view, run.storage, prefix

    @property
    def model(self) -> ModelWeights:
        return ModelWeights(self.run)

    @property
    def positions(self) -> Tokens:
        return self.run.positions

    def __getitem__(self, key: Key[T]) -> T:
        return self.view[key]

    def get(self, key: Key[T], otherwise: T) -> T:
        """For shared layers: the value, if this architecture has the key at all."""
        return self.view.get(key, otherwise)

    def stated(self, key: Key[T]) -> T:
        """For a scalar that a converter may write for any architecture, whether or not its loader reads it."""
        stored = self.view.provider.value(self.view, key)
        return self.get(key, stored.data if stored and stored.type is key.type else key.default)

    def departs(self, departure: Departure) -> bool:
        """False, unless a failure is being explained."""
        self.run.offered.add(departure)
        return departure in self.run.departures

    def has(self, name: str) -> bool:
        """Takes a stem, or a name with its suffix."""
        return self.prefix + name in self.storage.tensors or f"{self.prefix}{name}.weight" in self.storage.tensors

    def tensor(self, name: str) -> Array:
        """In numpy's order, with the row length last."""
        return self.storage.whole(self._stored(name))

    def weight(self, stem: str) -> Array:
        return self.tensor(f"{stem}.weight")

    def optional(self, name: str, otherwise: float) -> Array | float:
        return self.tensor(name) if self.prefix + name in self.storage.tensors else otherwise

    def linear(self, stem: str, x: Array, *, bias: bool = True) -> Array:
        """The product with the weight, then its scale and its bias if it has them."""
        y = self.product(stem, x) * self.optional(f"{stem}.scale", 1.0)
        return y + self.optional(f"{stem}.bias", 0.0) if bias else y

    def product(self, stem: str, x: Array, matrix: int | None = None) -> Array:
        """With the weight alone, or with one `matrix` of several."""
        stored = self._stored(f"{stem}.weight")
        if self.run.hadamard:
            x = self.run.hadamard.fold(stored.name, x)
        rows = (0, row_count(stored)) if matrix is None else (matrix * stored.shape[1], (matrix + 1) * stored.shape[1])
        parts = [x @ part.T for part in self.storage.in_parts(stored, *rows)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def expert(self, stem: str, number: int, x: Array) -> Array:
        """`linear`, for one of the experts that a tensor holds."""
        y = self.product(stem, x, number)
        if self.has(f"{stem}.scale"):
            y = y * self.tensor(f"{stem}.scale")[number]
        return y + self.tensor(f"{stem}.bias")[number] if self.has(f"{stem}.bias") else y

    def lookup(self, stem: str, ids: Tokens) -> Array:
        """Rows of a table."""
        stored, (first, last) = self._stored(f"{stem}.weight"), (int(ids.min()), int(ids.max()))
        if (last - first) * stored.shape[0] < _WEIGHTS_IN_ONE_READ:
            rows = self.storage.rows(stored, first, last + 1)[ids - first]
        else:
            rows = np.concatenate([self.storage.rows(stored, each, each + 1) for each in ids.ravel().tolist()])
        rows = rows.reshape(*ids.shape, -1)
        return self.run.hadamard.restore(stored.name, rows) if self.run.hadamard else rows

    def record_part(self, part: str, x: Array) -> Array:
        """Only a block has parts."""
        return x

    def _stored(self, name: str) -> TensorInfo:
        if (stored := self.storage.tensors.get(self.prefix + name)) is None:
            raise NoReference(f"the file has no {self.prefix}{name}")
        self.run.used.add(stored.name)
        return stored


# Up to this many, one read of all that lies between the rows is quicker than a read of each.
_WEIGHTS_IN_ONE_READ = 1 << 17


class BlockWeights(Weights):
    def __init__(self, run: Pass, block: Block) -> None:
        super().__init__(run, block.prefix)
        # The block's `heads`, `kv_heads`, `key_length`, `value_length` and other sizes.
        self.sizes = block
        self.index, self.sliding = block.index, block.sliding

    def own(self, key: Key[tuple[T, ...]]) -> T:
        """This block's entry in a per-layer key."""
        return self.view[key][self.index]

    def record(self, x: Array, number: int | None = None) -> Array:
        """Note the block's output, by which a failure is placed. A target may give a later visit its own `number`."""
        if self.run.records:
            self.run.outputs.append((self.index if number is None else number, x.astype(np.float32)))
        return x

    def record_part(self, part: str, x: Array) -> Array:
        """Note a step of the `attention` or the `FFN`, for targets that do not show the block's output."""
        if self.run.records:
            self.run.parts.setdefault((self.index, part), []).append(x.astype(np.float32))
        return x


class ModelWeights(Weights):
    def block(self, index: int, prefix: str = "blk") -> BlockWeights:
        return BlockWeights(self.run, self.view.block(index, prefix))

    @property
    def blocks(self) -> list[BlockWeights]:
        """The main blocks."""
        return [self.block(index) for index in range(self.view.main_block_count)]

    @property
    def mtp_block(self) -> BlockWeights:
        """The one that drafts the first token."""
        return self.block(self.view.main_block_count)

    def embed(self, tokens: Tokens) -> Array:
        """With the file's embedding scale, if the architecture has that key."""
        return self.lookup("token_embd", tokens) * (self.get(keys.EMBEDDING_SCALE, 0.0) or 1.0)

    def hand_over(self, x: Array) -> Array:
        """Name the hidden state for the MTP block, where that is not what the head gets."""
        self.run.state = x
        return x

    def head(self, x: Array) -> Array:
        """The logits. Without a weight of its own, the head is the token embedding."""
        if self.run.state is None:
            self.hand_over(x)
        if self.has("output"):
            return self.linear("output", x)
        return self.product("token_embd", x) + self.optional("output.bias", 0.0)
