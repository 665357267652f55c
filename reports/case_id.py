"""The id of a result of `run`."""

from typing import NamedTuple, Self


class CaseId(NamedTuple):
    """Written as `<suite>/<architecture>/<variant>[/<mode>]`. The mode only tells cases apart; nothing acts on it."""

    suite: str
    architecture: str = ""
    variant: str = ""
    mode: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Also takes a glob over ids, whose last parts may be absent."""
        return cls(*text.split("/", 3))

    def __str__(self) -> str:
        return "/".join(filter(None, self))
