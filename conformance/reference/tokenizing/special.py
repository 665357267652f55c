"""What llama.cpp's loader makes of a vocabulary's special tokens. No library defines this."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import regex

from ...architectures import ModelView
from ...architectures import keys as k
from ...architectures.keys import tokenizer_defaults as defaults
from ...architectures.keys.tokenizer_defaults import CONTROL, NORMAL, UNKNOWN, USER_DEFINED

_WHITESPACE = " \t\n\r\v\f"


class SpecialTokens:
    def __init__(self, view: ModelView, model_name: str) -> None:
        self.view, self._quirk = view, defaults.name_quirk(model_name)

    def _ids(self, tokens: Iterable[str]) -> set[int]:
        return {self.view.token_ids[token] for token in tokens if token in self.view.token_ids}

    def _role(self, role: str) -> int:
        return self.view[k.SPECIAL_IDS[role]]

    def _candidates(self, role: str) -> set[int]:
        """The tokens among which the loader chooses for a role that the file leaves open."""
        stored = self.view.stored(k.SPECIAL_IDS[role])
        is_stated = stored and stored.data == self._role(role)
        return set() if is_stated else self._ids(defaults.SPECIAL_SPELLINGS.get(role, "").split())

    @cached_property
    def _spelled_stops(self) -> set[int]:
        own = defaults.OWN_STOP_SPELLINGS.get(self.view[k.PRE_TOKENIZER], frozenset())
        return self._ids(defaults.STOP_SPELLINGS | own)

    @cached_property
    def _not_stops(self) -> dict[int, int]:
        """Tokens that are spelled as stop tokens and are none in this vocabulary, with the types that they get."""
        found: dict[int, int] = {}
        if all(map(self._ids, defaults.END_CLOSES_A_MESSAGE)):
            found |= dict.fromkeys(self._ids(["<|end|>"]), USER_DEFINED)
        if self._ids(defaults.WITH_PLAIN_END_TAG):
            found |= dict.fromkeys(self._ids(["</s>"]), NORMAL)
        return found

    @cached_property
    def stops(self) -> set[int]:
        by_role = {self._role(role) for role in defaults.STOP_ROLES} - {defaults.NO_TOKEN}
        return (by_role | self._spelled_stops) - self._not_stops.keys()

    @cached_property
    def undecided(self) -> set[int]:
        """Where several tokens are spelled for one role, the order of a hash table picks among them."""
        rivals = (each for each in map(self._candidates, defaults.SPECIAL_SPELLINGS) if len(each) > 1)
        return set().union(*rivals) - self._spelled_stops

    @cached_property
    def types(self) -> list[int]:
        """Each token's type, once the loader has corrected those that it knows by their spelling."""
        types = list(self.view[k.TOKEN_TYPES])
        by_role = {self._role(role) for role in defaults.SPECIAL_SPELLINGS if self._candidates(role)}
        corrected = dict.fromkeys(by_role | self._spelled_stops, CONTROL)
        corrected |= dict.fromkeys(self._ids(defaults.ALWAYS_SHOWN), USER_DEFINED) | self._not_stops
        for token_id, kind in corrected.items():
            types[token_id] = kind
        return types

    def of_type(self, *kinds: int) -> list[int]:
        return [token_id for token_id, kind in enumerate(self.types) if kind in kinds]

    @cached_property
    def ends(self) -> tuple[list[int], list[int]]:
        """What goes before and after a text."""
        if self.view[k.TOKENIZER_MODEL] == "bert":
            return [self._role("bos")], [self._role("seperator")]
        return [self._role("bos")] * self.view[k.ADD_BOS], [self._role("eos")] * self.view[k.ADD_EOS]

    @cached_property
    def _taking_spaces(self) -> tuple[set[int], set[int]]:
        """The tokens that take the whitespace before them, and those that take what follows."""
        if {self.view.architecture.name, self.view[k.PRE_TOKENIZER]} & defaults.MASK_TAKES_SPACES:
            return self._ids(["<mask>"]), set()
        if self._quirk == "phi-3":
            special = set(self.of_type(CONTROL, USER_DEFINED, UNKNOWN))
            return set(), special - self._ids(["<unk>", "<s>", "<|endoftext|>"])
        return self._ids(["[MASK]"] if self._quirk == "modern-bert" else []), set()

    @cached_property
    def _finders(self) -> dict[bool, regex.Pattern[str]]:
        """By whether control tokens are parsed. A named list matches its longest member."""
        tokens, kinds = self.view[k.TOKENS], {False: [USER_DEFINED], True: [USER_DEFINED, CONTROL, UNKNOWN]}
        spelled = {parse: [tokens[token_id] for token_id in self.of_type(*each)] for parse, each in kinds.items()}
        return {
            parse: regex.compile(r"(\L<tokens>)", tokens=each) if each else regex.compile("(?!)")
            for parse, each in spelled.items()
        }

    def partition(self, text: str, parse_special: bool) -> Iterator[str | int]:
        """The ids of the special tokens, and the text between them."""
        parts = self._finders[parse_special].split(text)
        ids = [self.view.token_ids[token] for token in parts[1::2]]
        takes_before, takes_after = self._taking_spaces
        for before, between, after in zip([None, *ids], parts[::2], [*ids, None], strict=True):
            between = between.lstrip(_WHITESPACE) if before in takes_after else between
            between = between.rstrip(_WHITESPACE) if after in takes_before else between
            if between:
                yield between
            if after is not None:
                yield after
