"""The one right way to put a problem right, which a rule offers and `repair` applies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..container.edits import Edit


class Unmendable(Exception):
    """What a mend found once it looked closer: the reason says what is needed instead."""


@dataclass(frozen=True)
class Mend:
    """Offer one only where no other outcome could be right.

    Edits that cost anything to make are given as a function, so that `check` pays nothing for them. It may raise
    `Unmendable`. Problems that one change puts right share one `Mend`, which is applied once.
    """

    # What was done, as a report says it after the subject: "set to u32 4", "dropped".
    says: str
    edits: tuple[Edit, ...] | Callable[[], Iterable[Edit]] = ()

    def make(self) -> tuple[Edit, ...]:
        return tuple(self.edits() if callable(self.edits) else self.edits)
