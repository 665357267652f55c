"""Which tokens stop generation, and each token's type, once llama.cpp's loader has corrected the file."""

from collections.abc import Iterable
from functools import cached_property

from ..view import ModelView
from . import tokenizer_defaults as defaults
from .tokenizer import OLD_SPECIAL_IDS, PRE_TOKENIZER, SPECIAL_IDS, TOKEN_TYPES
from .tokenizer_defaults import CONTROL, NORMAL, USER_DEFINED


class LoadedTokens:
    """Each property raises `KeyFault` if a key that it depends on is faulty."""

    def __init__(self, view: ModelView) -> None:
        self.view = view

    def _ids(self, tokens: Iterable[str]) -> set[int]:
        return {self.view.token_ids[token] for token in tokens if token in self.view.token_ids}

    def _role(self, role: str) -> int:
        return self.view[SPECIAL_IDS[role]]

    def _candidates(self, role: str) -> set[int]:
        """The tokens among which the loader chooses for a role that the file leaves open."""
        stored = (self.view.stored(by_role[role]) for by_role in (SPECIAL_IDS, OLD_SPECIAL_IDS) if role in by_role)
        is_stated = any(value and value.data == self._role(role) for value in stored)
        return set() if is_stated else self._ids(defaults.SPECIAL_SPELLINGS.get(role, "").split())

    @cached_property
    def _spelled_stops(self) -> set[int]:
        own = defaults.OWN_STOP_SPELLINGS.get(self.view[PRE_TOKENIZER], frozenset())
        return self._ids(defaults.STOP_SPELLINGS | own)

    @cached_property
    def _first_stops(self) -> set[int]:
        """By role or by spelling, before the exceptions."""
        return {self._role(role) for role in defaults.STOP_ROLES} - {defaults.NO_TOKEN} | self._spelled_stops

    @cached_property
    def never_stops(self) -> dict[int, int]:
        """Tokens that are spelled as stop tokens and are none in this vocabulary, with the types that they get."""
        found: dict[int, int] = {}
        if all(map(self._ids, defaults.END_CLOSES_A_MESSAGE)):
            found |= dict.fromkeys(self._ids(["<|end|>"]), USER_DEFINED)
        if self._ids([defaults.WITH_PLAIN_END_TAG]) or self._ids(defaults.STOPS_WITH_PLAIN_END_TAG) & self._first_stops:
            found |= dict.fromkeys(self._ids(["</s>"]), NORMAL)
        return found

    @cached_property
    def stops(self) -> set[int]:
        """The ids that end generation."""
        return self._first_stops - self.never_stops.keys()

    @cached_property
    def undecided(self) -> set[int]:
        """Where several tokens are spelled for one role, the order of a hash table picks among them."""
        rivals = (each for each in map(self._candidates, defaults.SPECIAL_SPELLINGS) if len(each) > 1)
        return set().union(*rivals) - self._spelled_stops

    @cached_property
    def types(self) -> list[int]:
        """Each token's type, once the loader has corrected those that it knows by their spelling."""
        types = list(self.view[TOKEN_TYPES])
        by_role = {self._role(role) for role in defaults.SPECIAL_SPELLINGS if self._candidates(role)}
        corrected = dict.fromkeys(by_role | self._spelled_stops, CONTROL)
        corrected |= dict.fromkeys(self._ids(defaults.ALWAYS_SHOWN), USER_DEFINED) | self.never_stops
        for token_id, kind in corrected.items():
            types[token_id] = kind
        return types

    def of_type(self, *kinds: int) -> list[int]:
        return [token_id for token_id, kind in enumerate(self.types) if kind in kinds]
