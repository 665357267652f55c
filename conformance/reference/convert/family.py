"""How a family of checkpoints maps to an architecture: where each hparam and each tensor comes from."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ...architectures import Key, ModelView, Slot
from .config import Config
from .weights import Weights

Hparams = dict[Key[Any], Any]


class Absent(Exception):
    """The checkpoint has no tensor of this name. Without a name, the config does not call for the tensor."""


class Store(Protocol):
    """A checkpoint's tensors, by their names without `model.` and the like."""

    def has(self, name: str) -> bool: ...

    def take(self, name: str, shape: tuple[int, ...]) -> Weights: ...


@dataclass(frozen=True)
class Request:
    """A slot to be filled. Names are relative to its block, unless they start with a slash."""

    store: Store
    config: Config
    model: ModelView
    # In numpy's order.
    shape: tuple[int, ...]
    prefix: str
    suffix: str

    def has(self, name: str) -> bool:
        return self.store.has(self._full(name))

    def take(self, name: str, *shape: int) -> Weights:
        """The tensor, which must have `shape`, or by default the slot's."""
        return self.store.take(self._full(name), shape or self.shape)

    @property
    def bare(self) -> "Request":
        """For a parameter whose name has no `.weight`."""
        return replace(self, suffix="")

    def _full(self, name: str) -> str:
        return (name[1:] if name.startswith("/") else self.prefix + name) + self.suffix


# A name stands for a plain copy.
Origin = str | Callable[[Request], Weights]
Respelling = Callable[[Config], Mapping[str, Any]]


def aliases(**names: str) -> Respelling:
    """Each keyword is another name for a setting. It counts where the usual name is absent."""
    return lambda stated: {
        usual: stated.get(other)
        for other, usual in names.items()
        if stated.get(usual) is None and stated.get(other) is not None
    }


@dataclass(frozen=True)
class Family:
    architecture: str
    hparams: Callable[[Config], Hparams]
    # By a slot's name within its block. Without `.weight` or `.bias`, an entry serves both.
    tensors: Mapping[str, Origin]
    # What transformers assumes where config.json is silent.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Whether the config calls for a tensor that the loader treats as optional.
    needs: Callable[[Config, Slot], bool] = lambda config, slot: False
    # The declaration's alternative layouts that are written.
    layouts: Callable[[Config], tuple[str, ...]] = lambda config: ()
    # Matches stored tensors that have no part in the outputs.
    ignored: str | None = None
    # What precedes most names, as transformers saves them.
    root: str = "model."
    layers: str = "layers"
    # The config's name for the number of MTP blocks, and their prefix if they do not follow the main blocks.
    mtp_count: str | None = None
    mtp_layers: str | None = None
    # How many of those layers make one MTP block.
    mtp_span: int = 1
    # From the stated settings, to those that they imply under the names that the family reads.
    respelled: Respelling = lambda stated: {}
    # Another architecture for some checkpoints of this `model_type`, and how their config tells them.
    sibling: "tuple[Callable[[Config], bool], Family] | None" = None
    # Another architecture that computes the same from the same keys and tensors, and that other converters write.
    twin: str | None = None

    def ignores(self, name: str) -> bool:
        return bool(self.ignored and re.search(self.ignored, name))

    @property
    def has_head(self) -> bool:
        return not self.ignores("lm_head.weight")

    def prefix(self, block: int, main_blocks: int) -> str:
        if self.mtp_layers and block >= main_blocks:
            return f"{self.mtp_layers}.{(block - main_blocks) * self.mtp_span}."
        return f"{self.layers}.{block}."
