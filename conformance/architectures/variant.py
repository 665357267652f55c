"""Recipes for tiny models."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, Unpack

from .key import Key, Use
from .slot import Need

Tokenizer = Literal["spm", "bpe", "wordpiece", "unigram", "rwkv", "gemma4", "plamo2", "plamo3", "chameleon", "none"]


class VariantChanges(TypedDict, total=False):
    """The fields of `Variant` that `but` replaces."""

    name: str
    keys: Use
    tensors: Need
    layouts: tuple[str, ...]
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    part: Literal["whole", "trunk", "mtp"]
    spell_arrays: bool
    tokenizer: Tokenizer | None
    tensor_type: str
    wide: bool
    cannot_run: str | None


@dataclass(frozen=True)
class Variant:
    """How one tiny model differs from the architecture's `plain` one."""

    name: str
    # Samples to use instead of the declared ones. None leaves a key out.
    values: Mapping[Key[Any], Any] = field(default_factory=dict)
    keys: Use = Use.PLAIN
    tensors: Need = Need.OPTIONAL
    # Labels given to `chooses`.
    layouts: tuple[str, ...] = ()
    # Globs over the names of optional tensors.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    part: Literal["whole", "trunk", "mtp"] = "whole"
    # Write per-layer keys as arrays even where a scalar would do.
    spell_arrays: bool = False
    tokenizer: Tokenizer | None = None
    tensor_type: str = "F32"
    wide: bool = False
    # Why the loader accepts this model and the graph cannot run it.
    cannot_run: str | None = None

    def but(self, values: Mapping[Key[Any], Any] | None = None, **changes: Unpack[VariantChanges]) -> "Variant":
        """A copy with more values, and other fields replaced."""
        return replace(self, values={**self.values, **(values or {})}, **changes)
