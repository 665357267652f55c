"""Tell the keys that this suite knows from those whose meaning it can only guess."""

from functools import cache

from ..architectures.plugin import Plugin
from ..architectures.registry import ARCHITECTURE_KEY, active_plugins, architectures
from ..container.layout import ALIGNMENT_KEY
from ..container.model import SPLIT_KEYS

CHAT_TEMPLATE = "tokenizer.chat_template"
# The second part of each descriptive `general.*` key, in the specification or from llama.cpp's converter.
_GENERAL = {
    *("author", "base_model", "basename", "dataset", "datasets", "description", "doi", "file_type", "finetune"),
    *("languages", "license", "name", "organization", "quantization_version", "quantized_by", "repo_url", "sampling"),
    *("size_label", "source", "tags", "type", "url", "uuid", "version"),
}


def is_known(name: str, architecture: str) -> bool:
    """Whether some declaration has the key, or it only describes a model or lays out its files."""
    prefixed, plain = _declared(active_plugins())
    if name.startswith(prefix := f"{architecture}.") and name.removeprefix(prefix) in prefixed:
        return True
    if name in plain or name in (ARCHITECTURE_KEY, ALIGNMENT_KEY, *SPLIT_KEYS) or name.startswith(CHAT_TEMPLATE):
        return True
    return name.startswith("general.") and name.split(".")[1] in _GENERAL


@cache
def _declared(plugins: tuple[Plugin, ...]) -> tuple[frozenset[str], frozenset[str]]:
    """The names that follow an architecture's, and those that stand alone, while these plugins are in force."""
    keys = {key for architecture in architectures().values() for key in architecture.keys.values()}
    prefixed = frozenset(key.name for key in keys if key.prefixed)
    return prefixed, frozenset(key.name for key in keys if not key.prefixed)
