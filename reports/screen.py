"""Share one screen among the parts of a report."""

import math
from collections.abc import Iterable, Mapping

from .display import WIDTH

HEIGHT = 40


def height(lines: Iterable[str]) -> int:
    """A command stays on one line so that it can be copied, and the terminal wraps it."""
    return sum(max(math.ceil(len(line) / WIDTH), 1) for line in lines)


def fit(drafts: Mapping[str, Iterable[list[str]]], turns: Iterable[str], room: int) -> dict[str, list[str]]:
    """The best draft of each part that there is room for. A part's drafts go from its shortest to its fullest.

    At each of its turns, a part takes its next draft if that fits.
    """
    later = {name: iter(each) for name, each in drafts.items()}
    chosen = {name: next(each, []) for name, each in later.items()}
    room -= sum(map(height, chosen.values()))
    for name in turns:
        draft = next(later[name], chosen[name])
        growth = height(draft) - height(chosen[name])
        if growth <= max(room, 0):
            chosen[name], room = draft, room - growth
    return chosen
