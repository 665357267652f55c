"""Rules for the architecture's name."""

import re
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name, architectures, declaration_of
from ..container import Model
from .rule import Blocked, Problem, rule

_OLLAMA_NAMES = {"glm4moelite": "deepseek2", "qwen25vl": "qwen2vl", "deepseekocr": "deepseek2-ocr", "olmo3": "olmo2"}


def _letters(name: str) -> str:
    return re.sub(r"[\s._-]", "", name.lower())


@rule("keys.architecture", Severity.ERROR, says="the file does not name its architecture")
def architecture_is_named(model: Model) -> Iterator[Problem]:
    """`general.architecture` is present, and a string."""
    if model.path in model.missing:
        raise Blocked("the first shard, which holds the keys, is missing")
    if not architecture_name(model):
        value = model.metadata.get(ARCHITECTURE_KEY)
        yield Problem(ARCHITECTURE_KEY, "a name", value and value.plain())


@rule("keys.architecture-spelling", Severity.ERROR)
def architecture_is_spelled_as_in_llama_cpp(model: Model) -> Iterator[Problem]:
    """An architecture that llama.cpp has is named as llama.cpp names it.

    Ollama's own engine has other names for some, such as `gptoss` for `gpt-oss`, and other keys and tensors with them.
    """
    name = architecture_name(model)
    if name and not declaration_of(name):
        alike = (known for known in architectures() if _letters(known) == _letters(name))
        if proper := _OLLAMA_NAMES.get(name) or next(alike, None):
            message = "another runtime's name for the architecture, such as Ollama's; get a file made for llama.cpp"
            yield Problem(ARCHITECTURE_KEY, proper, name, message)
