"""A place for a tensor in an architecture."""

import math
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import TypedDict, Unpack


class Need(IntEnum):
    """How much a model needs a tensor, and so the smallest tiny model that has it."""

    # The loader refuses a file without it.
    REQUIRED = 0
    # The loader accepts a file without it, and the model then crashes or computes nonsense.
    UNCHECKED = 1
    OPTIONAL = 2
    # Optional and seldom present: only the `all-tensors` variant has it.
    RARE = 3
    # Accepted, but of no use in this model: only a variant that names it has it.
    TOLERATED = 4


REQUIRED, UNCHECKED, OPTIONAL, RARE, TOLERATED = Need


class Fill(Enum):
    """The weights that tiny models hold."""

    # Around zero, scaled by the row length so that activations keep their size.
    MATRIX = auto()
    NEAR_ONE = auto()
    NEAR_ZERO = auto()
    NEAR_MINUS_ONE = auto()


@dataclass(frozen=True, slots=True)
class Indices:
    """A fill of whole numbers below a bound."""

    below: int
    type: str = "I32"


class SlotDetails(TypedDict, total=False):
    """The fields of `Slot` that a declaration gives by keyword."""

    need: Need
    mtp: bool
    loaded: bool
    any_shape: bool
    fill: Fill | Indices | None
    full_precision: bool
    scaled_as: str | None


class SlotChanges(SlotDetails, total=False):
    name: str
    shape: tuple[int, ...]
    block: int | None


@dataclass(frozen=True, slots=True)
class Slot:
    """`shape` is in ggml's order, row length first."""

    name: str
    shape: tuple[int, ...]
    need: Need = Need.REQUIRED
    block: int | None = None
    # Belongs to the MTP part of the model.
    mtp: bool = False
    # False if the loader accepts the tensor and then skips it.
    loaded: bool = True
    # The loader checks the number of elements only.
    any_shape: bool = False
    # Left out, it follows from the name and shape.
    fill: Fill | Indices | None = None
    # Stays F32 in quantized tiny models, since its operation takes no other type.
    full_precision: bool = False
    # The loader finds this weight's scale tensors under another stem, or with "" under none.
    scaled_as: str | None = None

    def but(self, **changes: Unpack[SlotChanges]) -> "Slot":
        return replace(self, **changes)

    def fits(self, shape: tuple[int, ...]) -> bool:
        if self.any_shape:
            return math.prod(shape) == math.prod(self.shape)
        return significant(shape) == significant(self.shape)

    @property
    def local_name(self) -> str:
        """The name without its `blk.N.`."""
        return self.name.removeprefix(f"blk.{self.block}.")


def significant(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape without trailing ones, which a file may write or leave out."""
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape
