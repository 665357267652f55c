"""A way of feeding a model, as plain data that a driver plays. Workers import this, so it imports little."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Token(NamedTuple):
    # Which of the script's texts it is from, and where in that.
    text: int
    place: int
    sequence: int
    position: int
    wants_output: bool = True


@dataclass(frozen=True)
class Feed:
    """One batch."""

    tokens: tuple[Token, ...]


@dataclass(frozen=True)
class Prime:
    """One batch of what a draft model continues from: features for its own cache, or tokens for its main model's."""

    tokens: tuple[Token, ...]


@dataclass(frozen=True)
class Remove:
    """Drop a sequence's positions from `start` up to `stop`. -1 leaves an end open."""

    sequence: int
    start: int = -1
    stop: int = -1


@dataclass(frozen=True)
class Shift:
    sequence: int
    by: int
    start: int = -1
    stop: int = -1


@dataclass(frozen=True)
class Copy:
    source: int
    destination: int


@dataclass(frozen=True)
class Keep:
    """Drop every other sequence."""

    sequence: int


@dataclass(frozen=True)
class Save:
    """Take the state of one sequence, or the whole state. `partial` takes only what cannot be rolled back."""

    sequence: int | None = None
    partial: bool = False


@dataclass(frozen=True)
class Restore:
    """Put back what was last saved."""

    sequence: int | None = None
    partial: bool = False


@dataclass(frozen=True)
class Clear:
    """Empty the cache, and leave its buffers as they are."""


@dataclass(frozen=True)
class Restart:
    """Go on in a new context."""


Step = Feed | Prime | Remove | Shift | Copy | Keep | Save | Restore | Clear | Restart


class Setup(NamedTuple):
    """How a context differs from the most exact one."""

    sequences: int = 1
    unified: bool = False
    # The cells for each sequence. LongRoPE chooses its factors by this, so it stays the same as sequences are added.
    length: int = 256
    micro_batch: int = 64
    # None leaves the choice to the target.
    flash_attention: bool | None = False
    f16_cache: bool | None = False
    # Whether sliding-window blocks have as many cells as the others.
    full_window: bool = True
    # How many tokens a recurrent state should be able to take back.
    snapshots: int = 0
    # A linear scale for RoPE's positions, in place of the model's own scaling.
    rope_scale: float = 0.0
    pooling: Literal["none", "mean", "cls", "last", "rank"] = "none"
    # Give the hidden states that an MTP block takes, rather than the model's outputs.
    hidden_states: bool = False
    # Run the MTP block rather than the main ones.
    draft: bool = False


class Script(NamedTuple):
    texts: tuple[tuple[int, ...], ...]
    setup: Setup
    steps: tuple[Step, ...]
    # As in `Evaluation`.
    process: str = "decode"
    gives: str = "logits"
    main_model: str | None = None
    feature_width: int = 0
    state_width: int = 0


class Output(NamedTuple):
    """The float32 numbers for one token. A pooled output is that of its sequence's last token."""

    text: int
    place: int
    data: bytes
