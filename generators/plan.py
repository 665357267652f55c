"""Work out the keys and slots of a tiny model from an architecture and a variant."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from gguf_conformance.architectures import Architecture, Key, ModelView, Need, Slot, Variant, keys
from gguf_conformance.architectures.inventory import part_of, slots
from gguf_conformance.architectures.key import Form
from gguf_conformance.architectures.variant import Tokenizer
from gguf_conformance.container import Value

from .vocabularies import SPECIAL_TOKENS, vocabulary


@dataclass(frozen=True)
class Plan:
    view: ModelView
    slots: tuple[Slot, ...]
    # Optional slots that the variant leaves empty.
    unfilled: tuple[Slot, ...]
    # Layouts that the declaration offered and the variant did not choose.
    other_layouts: tuple[str, ...]

    def metadata(self) -> dict[str, Value]:
        stored = ((key, self.view.stored(key)) for key in self.view.architecture.keys.values())
        return {self.view.full_name(key): value for key, value in stored if value is not None}


def start(architecture: Architecture, variant: Variant) -> ModelView:
    """A tiny model's hparams, without working out its slots."""
    return ModelView(architecture, _PlannedProvider(variant, variant.tokenizer or architecture.tokenizer))


def plan(architecture: Architecture, variant: Variant) -> Plan:
    provider = _PlannedProvider(variant, variant.tokenizer or architecture.tokenizer)
    view = ModelView(architecture, provider)
    filled, unfilled = [], []
    for slot in slots(view):
        if _is_wanted(slot, variant):
            provider.shapes[slot.name] = slot.shape
            filled.append(slot)
        else:
            unfilled.append(slot)
    return Plan(view, tuple(filled), tuple(unfilled), tuple(provider.offered))


def _is_wanted(slot: Slot, variant: Variant) -> bool:
    if variant.part != "whole" and part_of(slot) not in (variant.part, "shared"):
        return False
    if slot.need > Need.REQUIRED and _is_named(slot, variant.exclude):
        return False
    return slot.need <= variant.tensors or _is_named(slot, variant.include)


def _is_named(slot: Slot, globs: tuple[str, ...]) -> bool:
    return bool(globs) and any(fnmatchcase(slot.name, glob) for glob in globs)


class _PlannedProvider:
    """Answers a declaration's questions with samples, as they are asked."""

    def __init__(self, variant: Variant, tokenizer: Tokenizer) -> None:
        self.wide = variant.wide
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.offered: dict[str, None] = {}
        self._variant = variant
        self._named = {key.name: sample for key, sample in variant.values.items()}
        self._tokenizer_samples = _tokenizer_samples(tokenizer)
        if tokenizer == "gemma4":
            # This tokenizer always adds BOS and assumes no id for it, so even a minimal model names one.
            bos = keys.SPECIAL_IDS["bos"].name
            self._named.setdefault(bos, self._tokenizer_samples[bos])
        self._values: dict[str, Value | None] = {}

    def value(self, model: ModelView, key: Key[Any]) -> Value | None:
        if key.name not in self._values:
            data = self._sample(model, key)
            self._values[key.name] = None if data is None else key.encode(data)
        return self._values[key.name]

    def dimensions(self, name: str) -> tuple[int, ...] | None:
        return self.shapes.get(name)

    def chooses(self, layout: str, name: str) -> bool:
        if layout not in self._variant.layouts:
            self.offered[layout] = None
        return layout in self._variant.layouts

    def _sample(self, model: ModelView, key: Key[Any]) -> Any:
        is_wanted = key.name in self._named or key.required or key.use <= self._variant.keys
        if not is_wanted or not model.reads(key):
            return None
        declared = self._tokenizer_samples.get(key.name) if key.sample is None else key.sample
        sample = self._named.get(key.name, declared)
        data = sample(model) if callable(sample) else sample
        spelled_out = key.form is Form.PADDED or (key.form is Form.REPEATED and self._variant.spell_arrays)
        if spelled_out and isinstance(data, int | float):
            return (data,) * key.item_count(model)
        return data


def _opposite_of_default(key: Key[bool]) -> Callable[[ModelView], bool]:
    return lambda model: not key.effective(model, None)


@cache
def _tokenizer_samples(kind: Tokenizer) -> dict[str, Any]:
    words = vocabulary(kind)
    samples: dict[Key[Any], Any] = {
        keys.TOKENIZER_MODEL: words.model,
        keys.PRE_TOKENIZER: words.pre,
        keys.TOKEN_TYPE_COUNT: 2,
        keys.TOKENS: words.tokens,
        keys.TOKEN_TYPES: words.types,
        keys.SCORES: words.scores,
        keys.MERGES: words.merges,
        keys.CHARSMAP: words.charsmap,
        keys.SUPPRESS_TOKENS: (17, 19),
        keys.PREPEND_SCHEME: "first",
        **{flag: _opposite_of_default(flag) for flag in keys.FLAGS},
    }
    if words.tokens:
        samples |= {keys.SPECIAL_IDS[role]: words.tokens.index(token) for role, token in SPECIAL_TOKENS.items()}
    return {key.name: sample for key, sample in samples.items()}
