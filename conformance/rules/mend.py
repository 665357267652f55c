"""The one right way to put a problem right, which a rule offers and `repair` applies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..container import Model
from ..container.edits import Edit


class Unmendable(Exception):
    """What a mend found once it looked closer: the reason says what is needed instead."""


@dataclass(frozen=True)
class Mend:
    """Offer one only where no other outcome could be right.

    Edits that cost anything to make are given as a function, so that `check` pays nothing for them. It may raise
    `Unmendable`. Problems that one change puts right share one `Mend`, which is applied once.
    """

    # What was done, as a report says it above the list of edits.
    says: str
    edits: tuple[Edit, ...] | Callable[[], Iterable[Edit]] = ()
    # In place of edits, where the files hold a whole model and a reader does not find it: that model.
    reread: Callable[[], Model] | None = None

    def make(self) -> tuple[Edit, ...]:
        return tuple(self.edits() if callable(self.edits) else self.edits)
