"""What llama.cpp's loader makes of a vocabulary's special tokens. No library defines this."""

from collections.abc import Iterator
from functools import cached_property

import regex

from ...architectures import ModelView
from ...architectures import keys as k
from ...architectures.keys import tokenizer_defaults as defaults
from ...architectures.keys.stop_tokens import LoadedTokens
from ...architectures.keys.tokenizer_defaults import CONTROL, UNKNOWN, USER_DEFINED

_WHITESPACE = " \t\n\r\v\f"


class SpecialTokens(LoadedTokens):
    def __init__(self, view: ModelView, model_name: str) -> None:
        super().__init__(view)
        self._quirk = defaults.name_quirk(model_name)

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
