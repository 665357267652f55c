"""Find the token that a user names, and what goes with it."""

from collections.abc import Mapping
from itertools import islice

from ..architectures.keys import MERGES, TOKEN_TYPES, TOKENS
from ..architectures.keys import tokenizer_defaults as defaults
from ..container import Value, ValueType
from ..errors import ConformanceError
from .near import did_you_mean

# An id, or the text as the vocabulary spells it.
Token = int | str

_LONGEST_MERGED = 64

TYPE_NUMBERS = {
    "normal": defaults.NORMAL,
    "unknown": defaults.UNKNOWN,
    "control": defaults.CONTROL,
    "user_defined": defaults.USER_DEFINED,
    "unused": defaults.UNUSED,
    "byte": defaults.BYTE,
}


def _tokens(metadata: Mapping[str, Value]) -> tuple[str, ...]:
    stored = metadata.get(TOKENS.name)
    if stored is None or stored.item_type is not ValueType.STRING:
        raise ConformanceError(f"the file has no list of tokens in {TOKENS.name}")
    return tuple(stored.data)


def token_id(metadata: Mapping[str, Value], token: Token) -> int:
    tokens = _tokens(metadata)
    if not isinstance(token, str):
        if token not in range(len(tokens)):
            raise ConformanceError(f"there is no token {token}; the ids go from 0 to {len(tokens) - 1}")
        return int(token)
    if token not in tokens:
        raise ConformanceError(f"there is no token '{token}'{_near_token(token, tokens)}")
    first = tokens.index(token)
    if tokens.count(token) > 1:
        raise ConformanceError(f"'{token}' is both token {first} and {tokens.index(token, first + 1)}; give an id")
    return first


def _near_token(token: str, tokens: tuple[str, ...]) -> str:
    """A vocabulary has its own signs for white space, and DeepSeek's markers have their own bars."""
    alphabet = defaults.byte_alphabet()
    in_bytes = "".join(alphabet[byte] for byte in token.encode(errors="replace"))
    spellings = (in_bytes, token.replace(" ", "▁"), token.replace(" ", "▁").replace("_", "▁").replace("|", "｜"))
    if spelled := next((each for each in spellings if each in tokens), None):
        return f"; did you mean {spelled}?"
    # difflib takes seconds over a whole vocabulary.
    return did_you_mean(token, (each for each in tokens if each[:1] == token[:1] or each[-2:] == token[-2:]))


def type_number(kind: object) -> int:
    by_number = {str(number): number for number in TYPE_NUMBERS.values()}
    if (number := (TYPE_NUMBERS | by_number).get(str(kind).lower().replace("-", "_"))) is None:
        raise ConformanceError(f"'{kind}' is not a token type; use one of {', '.join(TYPE_NUMBERS)}")
    return number


def types_of(metadata: Mapping[str, Value]) -> Value:
    """Without the key, llama.cpp takes every token for a normal one."""
    stored = metadata.get(TOKEN_TYPES.name) or TOKEN_TYPES.encode((defaults.NORMAL,) * len(_tokens(metadata)))
    if stored.item_type in (None, ValueType.STRING, ValueType.ARRAY, ValueType.BOOL):
        raise ConformanceError(f"{TOKEN_TYPES.name} is {stored.type_label}, which holds no token types; unset it")
    return stored


def stale_merges(metadata: Mapping[str, Value], index: int) -> int:
    """How many merges make this token or take it, by the text that it has now."""
    merges, text = metadata.get(MERGES.name), _tokens(metadata)[index]
    if merges is None or merges.item_type is not ValueType.STRING or not text:
        return 0
    # Searching one text is several times faster than a loop over 500,000 merges.
    joined = "\0".join(("", *merges.data, ""))
    halves = (f"\0{text[:at]} {text[at:]}\0" for at in range(1, len(text)))
    making = sum(each in joined for each in islice(halves, _LONGEST_MERGED))
    return making + joined.count(f"\0{text} ") + joined.count(f" {text}\0")
