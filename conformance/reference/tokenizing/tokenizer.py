"""A whole tokenizer, made from a model's keys."""

import re
from collections.abc import Callable, Sequence

from ...architectures import ModelView
from ...architectures import keys as k
from ...architectures.keys.tokenizer_defaults import BPE, BYTE, CONTROL, NORMAL, UNKNOWN, USER_DEFINED
from ..convert.vocabulary.vocabulary import SPACE
from .algorithm import Algorithm, NoReference
from .bpe import bpe
from .pieces import plamo, rwkv, sentencepiece, wordpiece
from .special import SpecialTokens

_ALGORITHMS: dict[str, Callable[[ModelView], Algorithm]] = {
    **dict.fromkeys(BPE, bpe),
    "llama": sentencepiece,
    "t5": sentencepiece,
    "bert": wordpiece,
    "rwkv": rwkv,
    "plamo2": plamo,
    "plamo3": plamo,
}
# Cleaning takes the spaces out of these, in this order.
_SPACED = (b" .", b" ?", b" !", b" ,", b" ' ", b" 'm", b" 's", b" 've", b" 're")


def algorithm_of(view: ModelView) -> Algorithm:
    if (kind := view[k.TOKENIZER_MODEL]) not in _ALGORITHMS:
        raise NoReference(f"there is no reference for a '{kind}' tokenizer")
    try:
        "".join(view[k.TOKENS]).encode()
    except UnicodeEncodeError:
        raise NoReference("some tokens are not UTF-8, which the libraries cannot hold") from None
    return _ALGORITHMS[kind](view)


class ReferenceTokenizer:
    def __init__(self, view: ModelView, special: SpecialTokens) -> None:
        self.view, self.special, self.algorithm = view, special, algorithm_of(view)
        self._marks_first_word = view[k.TOKENIZER_MODEL] in BPE and view[k.PREPEND_SCHEME] == "first"

    def encode(self, text: str, parse_special: bool = False) -> list[int]:
        """Without BOS and EOS."""
        ids = []
        for place, part in enumerate(self.special.partition(text, parse_special)):
            if isinstance(part, int):
                ids.append(part)
            else:
                is_unmarked = self._marks_first_word and place == 0 and not part.startswith((" ", SPACE))
                ids += self.algorithm.encode(SPACE + part if is_unmarked else part)
        return ids

    def decode(self, ids: Sequence[int], show_special: bool = True) -> bytes:
        hidden = () if show_special else (CONTROL, UNKNOWN)
        text = b"".join(self.piece(token_id) for token_id in ids if self.special.types[token_id] not in hidden)
        if self.view[k.ADD_SPACE_PREFIX] or self._marks_first_word:
            text = text.removeprefix(b" ")
        for spaced in _SPACED if self.view[k.CLEAN_SPACES] else ():
            text = text.replace(spaced, spaced.strip())
        return text

    def piece(self, token_id: int) -> bytes:
        token, kind = self.view[k.TOKENS][token_id], self.special.types[token_id]
        if kind == BYTE and re.fullmatch("<0x[0-9A-F]{2}>", token):
            return bytes.fromhex(token[3:5])
        if kind == NORMAL:
            return self.algorithm.spell(token)
        return token.encode() if kind in (CONTROL, UNKNOWN, USER_DEFINED) else b""
