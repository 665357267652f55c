"""A place for a tensor in an architecture."""

import math
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import Literal, TypedDict, Unpack

from .storage import ANY_WEIGHTS, F32_ONLY, Types, only

Purpose = Literal["ranking", "embeddings", "images"]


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
    # A recurrent state's loss at each step: small enough that a token is still felt at the end of a probe.
    SLOW_DECAY = auto()
    LOG_OF_SLOW_DECAY = auto()


@dataclass(frozen=True, slots=True)
class Indices:
    """A fill of whole numbers below a bound."""

    below: int
    type: str = "I32"


@dataclass(frozen=True, slots=True)
class Fusion:
    """Weights that a file holds apart, or as one with the rows of each in turn. Biases go with their weights.

    Names have neither the block's prefix nor `.weight`.
    """

    whole: str
    parts: tuple[str, ...]
    # The rows of each part, which it takes to cut the whole apart. Empty if the parts are only ever joined.
    rows: tuple[int, ...] = ()
    # The parts have a matrix for each head, the first part's transposed, and the whole is flat, head after head.
    by_head: bool = False


class SlotDetails(TypedDict, total=False):
    """The fields of `Slot` that a declaration gives by keyword."""

    need: Need
    mtp: bool
    loaded: bool
    any_shape: bool
    fill: Fill | Indices | None
    full_precision: bool
    takes: Types | None
    only_for: Purpose | None
    uneven: bool
    scaled_as: str | None
    fusion: Fusion | None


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
    # A matrix that we write in F32, since its operation takes no other type or it is too sensitive for less.
    full_precision: bool = False
    # The loader finds this weight's scale tensors under another stem, or with "" under none.
    scaled_as: str | None = None
    # The fusion of which this weight is the whole, or a part.
    fusion: Fusion | None = None
    # The types that its operation takes. Left out, they follow from the name and shape.
    takes: Types | None = None
    # The graph reads it only when this is asked of the model.
    only_for: Purpose | None = None
    # Sound models have this optional tensor in only some of the blocks that may have it.
    uneven: bool = False

    def but(self, **changes: Unpack[SlotChanges]) -> "Slot":
        return replace(self, **changes)

    def fits(self, shape: tuple[int, ...]) -> bool:
        if self.any_shape:
            return math.prod(shape) == math.prod(self.shape)
        return significant(shape) == significant(self.shape)

    @property
    def effective_fill(self) -> Fill | Indices:
        if self.fill is not None:
            return self.fill
        if self.name.endswith(".bias"):
            return Fill.NEAR_ZERO
        return Fill.NEAR_ONE if len(self.shape) == 1 or self.name.endswith("norm.weight") else Fill.MATRIX

    @property
    def effective_types(self) -> Types:
        if isinstance(self.fill, Indices):
            return only(self.fill.type)
        return self.takes or (ANY_WEIGHTS if self.is_matrix else F32_ONLY)

    @property
    def is_matrix(self) -> bool:
        """Or a stack of them."""
        return self.name.endswith(".weight") and len(self.shape) > 1 and self.effective_fill is Fill.MATRIX

    @property
    def is_quantizable(self) -> bool:
        """Whether it takes the model's tensor type. Vectors, biases and norms of any shape never do."""
        return self.is_matrix and not self.full_precision

    @property
    def place(self) -> tuple[str, str]:
        """For a slot in a block: what comes before the block's number, such as `dec.blk`, and what comes after it."""
        stack, _, name = self.name.partition(f".{self.block}.")
        return stack, name

    @property
    def local_name(self) -> str:
        """The name without its `blk.N.`."""
        return self.name.removeprefix(f"blk.{self.block}.")


def significant(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape without trailing ones, which a file may write or leave out."""
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape
