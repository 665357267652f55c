"""A vocabulary that the target has loaded, beside the reference for it: what the suite `tokenize` judges."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gguf_conformance.generators.tokenizing.texts import probe_texts

from ..architectures import ModelView, keys
from ..architectures.keys.tokenizer_defaults import CONTROL, USER_DEFINED
from ..reference.tokenizing.algorithm import NoReference
from ..reference.tokenizing.special import SpecialTokens
from ..reference.tokenizing.tokenizer import ReferenceTokenizer
from ..rules.rule import Blocked
from ..targets.target import Session
from ..targets.worker import Failure

# Some loaders treat these apart from other special tokens.
_SINGLED_OUT = ("<mask>", "[MASK]", "<s>", "</s>", "<|end|>", "<|endoftext|>", "<|channel|>")


@dataclass(frozen=True)
class Hearing:
    view: ModelView
    special: SpecialTokens
    session: Session
    # By what the target was asked to do.
    failures: dict[str, Failure] = field(default_factory=dict)

    @cached_property
    def _reference(self) -> ReferenceTokenizer | str:
        try:
            return ReferenceTokenizer(self.view, self.special)
        except NoReference as reason:
            return str(reason)

    @property
    def reference(self) -> ReferenceTokenizer:
        if isinstance(self._reference, str):
            raise Blocked(self._reference)
        return self._reference

    @property
    def texts(self) -> dict[str, str]:
        return probe_texts(self.view[keys.TOKENIZER_MODEL])

    @cached_property
    def expected_ids(self) -> dict[str, list[int]]:
        return {name: self.reference.encode(text) for name, text in self.texts.items()}

    @cached_property
    def special_samples(self) -> list[int]:
        """The first and last special token of each type, and those that a loader may single out."""
        control, user_defined = self.special.of_type(CONTROL), self.special.of_type(USER_DEFINED)
        named = {self.view.token_ids[token] for token in _SINGLED_OUT if token in self.view.token_ids}
        chosen = {*control[:1], *control[-1:], *user_defined[:1], *user_defined[-1:]}
        return sorted((chosen | (named & {*control, *user_defined})) - self.special.undecided)

    def token_ids(self, texts: Sequence[str], *, add_special: bool = False, parse_special: bool = False) -> list[Any]:
        return self._ask("tokenize", "token_ids", [(text, add_special, parse_special) for text in texts])

    def read_back(self, ids: Sequence[list[int]], *, remove_ends: bool = False, show_special: bool = True) -> list[Any]:
        return self._ask("detokenize", "text", [(each, remove_ends, show_special) for each in ids])

    def stop_ids(self) -> set[int]:
        return set(self._ask("list stop tokens", "stop_ids", [()])[0])

    def _ask(self, step: str, question: str, requests: list[tuple[Any, ...]]) -> list[Any]:
        answers = self.failures.get(step) or self.session.call("ask_vocabulary", question, requests)
        if isinstance(answers, Failure):
            self.failures[step] = answers
            raise Blocked(f"the target cannot {step}: {answers.message}")
        return list(answers)

    def spelled(self, ids: Sequence[int]) -> str:
        """Tokens as a person can read them."""
        return " ".join(f"{self.shown(token_id)}:{token_id}" for token_id in ids) or "nothing"

    def shown(self, token_id: int) -> str:
        if not 0 <= token_id < self.view.vocab:
            return "?"
        if isinstance(self._reference, str):
            return repr(self.view[keys.TOKENS][token_id])
        piece = self._reference.piece(token_id)
        try:
            return repr(piece.decode())
        except UnicodeDecodeError:
            return repr(piece)
