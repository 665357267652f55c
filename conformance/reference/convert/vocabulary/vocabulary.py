"""A tokenizer in llama.cpp's terms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ....architectures import Key
from ....architectures import keys as k
from ....architectures.keys.tokenizer_defaults import name_quirk
from ....container import Value, ValueType

CHAT_TEMPLATE = "tokenizer.chat_template"
SPACE = "▁"


def flag_key(name: str) -> Key[bool]:
    return next(key for key in k.FLAGS if key.name == f"tokenizer.ggml.{name}")


@dataclass
class Vocabulary:
    model: str
    tokens: list[str]
    types: list[int]
    scores: list[float] | None = None
    merges: list[str] | None = None
    # The pre-tokenizer, flags and the like.
    settings: dict[Key[Any], Any] = field(default_factory=dict)
    # By role, as in `keys.SPECIAL_IDS`.
    special_ids: dict[str, int] = field(default_factory=dict)
    # The tokens at which transformers stops generating.
    stop_ids: list[int] = field(default_factory=list)
    # By name; the usual one is "default".
    templates: dict[str, str] = field(default_factory=dict)
    # Special tokens swallow the whitespace after them, which llama.cpp does only for a model named Phi-3.
    strips_like_phi3: bool = False
    # [MASK] swallows the whitespace before it, which llama.cpp does only for a model named modern-bert.
    strips_before_mask: bool = False

    def name_among(self, names: Iterable[str]) -> str:
        """The first that suits this tokenizer as `general.name`; empty if the model is better left unnamed."""
        if self.strips_like_phi3:
            return next((name for name in names if name_quirk(name) == "phi-3"), "Phi-3")
        # llama.cpp predicts no masked token, so the word is allowed and not required.
        allowed = (None, "modern-bert") if self.strips_before_mask else (None,)
        return next((name for name in names if name_quirk(name) in allowed), "")

    def keys(self) -> dict[Key[Any], Any]:
        return {
            k.TOKENIZER_MODEL: self.model,
            **self.settings,
            k.TOKENS: self.tokens,
            k.TOKEN_TYPES: self.types,
            k.SCORES: self.scores,
            k.MERGES: self.merges,
            **{k.SPECIAL_IDS[role]: token_id for role, token_id in self.special_ids.items()},
        }

    def template_keys(self) -> dict[str, Value]:
        found = {
            CHAT_TEMPLATE if name == "default" else f"{CHAT_TEMPLATE}.{name}": Value(ValueType.STRING, text)
            for name, text in self.templates.items()
        }
        if named := [name for name in self.templates if name != "default"]:
            found[f"{CHAT_TEMPLATE}s"] = Value.array(ValueType.STRING, named)
        return found
