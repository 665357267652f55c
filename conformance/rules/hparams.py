"""Rules for the architecture's name, and for values that the loader accepts and no model can have."""

import math
import re
from collections.abc import Iterator
from typing import Any

from gguf_conformance.reports import Severity

from ..architectures import Key, keys
from ..architectures.registry import ARCHITECTURE_KEY, architecture_name, architectures
from ..container import Model, ValueType
from .rule import Problem, rule
from .subject import Subject

_OLLAMA_NAMES = {"glm4moelite": "deepseek2", "qwen25vl": "qwen2vl", "deepseekocr": "deepseek2-ocr", "olmo3": "olmo2"}


def _letters(name: str) -> str:
    return re.sub(r"[\s._-]", "", name.lower())


@rule("keys.architecture-spelling", Severity.ERROR)
def architecture_is_spelled_as_in_llama_cpp(model: Model) -> Iterator[Problem]:
    """An architecture that llama.cpp has is named as llama.cpp names it.

    Ollama's own engine has other names for some, such as `gptoss` for `gpt-oss`, and other keys and tensors with them.
    """
    name = architecture_name(model)
    if name and name not in architectures():
        alike = (known for known in architectures() if _letters(known) == _letters(name))
        if proper := _OLLAMA_NAMES.get(name) or next(alike, None):
            message = "another runtime's name for the architecture, such as Ollama's; get a file made for llama.cpp"
            yield Problem(ARCHITECTURE_KEY, proper, name, message)


@rule("keys.impossible", Severity.ERROR)
def values_can_describe_a_model(subject: Subject) -> Iterator[Problem]:
    """No hparam has a value that the loader accepts and no model can have.

    Such are NaN, a negative epsilon, a RoPE base or context length of 0, and KV heads that do not divide the heads.
    """
    shape = subject.shape
    for key in shape.architecture.keys.values():
        if not key.scoped or key.inert or subject.effective(key) is None or not shape.reads(key):
            continue
        stored = shape.stored(key)
        if stored is None or stored.type is not ValueType.F32:
            continue
        if math.isnan(stored.data) or (key.name.endswith("epsilon") and not 0 <= stored.data < 1):
            yield Problem(shape.full_name(key), "a number" if math.isnan(stored.data) else "0 to 1", stored.data)
    heads, kv_heads = subject.effective(keys.HEAD_COUNT), subject.effective(keys.HEAD_COUNT_KV)
    positive: list[Key[Any]] = [keys.CONTEXT_LENGTH, keys.ROPE_FREQ_BASE]
    for key in positive if heads and any(heads) else positive[:1]:
        if (value := subject.effective(key)) is not None and (value <= 0 or value == math.inf):
            yield Problem(shape.full_name(key), "above 0", value)
    if heads and kv_heads and (uneven := [(h, kv) for h, kv in zip(heads, kv_heads, strict=True) if kv and h % kv]):
        yield Problem(shape.full_name(keys.HEAD_COUNT_KV), f"a divisor of head_count, {uneven[0][0]}", uneven[0][1])
