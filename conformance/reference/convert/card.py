"""The `general.*` keys that say what a model is: its name, licence, base models and size."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...container import Value, ValueType
from ...container.text_file import read_text
from .conversion import NAME_KEY, Conversion

CARD = "README.md"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---[ \t]*\r?(\n|$)", re.DOTALL)
_REPOSITORY = re.compile(r"([\w-][\w.-]*)/([\w-][\w.-]*)")
_IN_THE_CACHE = re.compile(r"/models--[^/]+?--([^/]+)/snapshots/[^/]+$")
# What the folders of training runs are called.
_NO_NAME = re.compile(r"(?i)(te?mp|out(put)?s?|results?|models?|final|merged|hf|checkpoints?)?[-_\d]*|[0-9a-f]{40}")
_LICENSE_KEYS = {"license": "license", "license_name": "license.name", "license_link": "license.link"}
_LISTS = {"tags": "tags", "language": "languages"}


def described(conversion: Conversion, folder: Path) -> Conversion:
    """With what the model card says. A card that cannot be read costs only a note."""
    import yaml  # type: ignore[import-untyped]

    card: Mapping[str, Any] = {}
    notes = conversion.notes
    try:
        if (folder / CARD).is_file() and (found := _FRONT_MATTER.match(read_text(folder / CARD))):
            # This loader makes only strings, lists and mappings, so that Norwegian's code is not `false`.
            loaded = yaml.load(found[1], yaml.BaseLoader)
            card = loaded if isinstance(loaded, dict) else {}
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        notes = (*notes, f"the metadata of {CARD} cannot be read as YAML, so the file has no licence or base model")
    metadata = {name: value for name, value in conversion.metadata.items() if name != NAME_KEY}
    texts = {"name": _name(conversion, folder, card), "size_label": _size_label(conversion)}
    texts |= {key: ",".join(_texts(card.get(field))) for field, key in _LICENSE_KEYS.items()}
    general = {key: Value(ValueType.STRING, text) for key, text in texts.items() if text} | _base_models(card)
    for field, key in _LISTS.items():
        if items := _texts(card.get(field)):
            general[key] = Value.array(ValueType.STRING, items)
    labels = {f"general.{key}": value for key, value in general.items()}
    architecture = dict([next(iter(metadata.items()))])
    return replace(conversion, metadata=architecture | labels | metadata, notes=notes)


def _texts(field: object) -> list[str]:
    """A field is one text or a list of them."""
    items = field if isinstance(field, list) else [field]
    texts = (item for item in items if isinstance(item, str) and item not in ("", "~", "null"))
    return list(dict.fromkeys(text for text in texts if text.isprintable()))


def _name(conversion: Conversion, folder: Path, card: Mapping[str, Any]) -> str:
    """llama.cpp tokenizes by some words in the name, so a name must suit the tokenizer."""
    names = (name.rpartition("/")[2] for name in _names(conversion, folder, card))
    usable = (name for name in names if name.isprintable() and not _NO_NAME.fullmatch(name))
    return conversion.vocabulary.name_among(usable)


def _names(conversion: Conversion, folder: Path, card: Mapping[str, Any]) -> Iterator[str]:
    """The most trusted first. A config names where its model was loaded from, which for a fine-tune is the base."""
    whole = folder.resolve()
    if cached := _IN_THE_CACHE.search(whole.as_posix()):
        yield cached[1]
    yield from _texts(card.get("model_name"))
    match card.get("model-index"):
        case [{"name": str(name)}, *_]:
            yield name
    if (folder / CARD).exists():
        yield whole.name
    if stated := conversion.metadata.get(NAME_KEY):
        yield from (stated.data, whole.name)


def _base_models(card: Mapping[str, Any]) -> dict[str, Value]:
    """Trainers also write local paths there, which are left out."""
    repositories = [found for name in _texts(card.get("base_model")) if (found := _REPOSITORY.fullmatch(name))]
    keys = {"base_model.count": Value(ValueType.U32, len(repositories))} if repositories else {}
    for at, found in enumerate(repositories):
        fields = {"name": found[2], "organization": found[1], "repo_url": f"https://huggingface.co/{found[0]}"}
        keys |= {f"base_model.{at}.{field}": Value(ValueType.STRING, text) for field, text in fields.items()}
    return keys


def _size_label(conversion: Conversion) -> str:
    """Such as 135M, or with experts 8x7B: their number, and the size with one of them."""
    from gguf.utility import size_label

    total = sum(math.prod(slot.shape) for slot in conversion.tensors)
    stacks = [slot.shape for slot in conversion.tensors if "_exps." in slot.name and len(slot.shape) > 1]
    shared, one_expert = total - sum(map(math.prod, stacks)), sum(math.prod(shape[:-1]) for shape in stacks)
    return size_label(total, shared, one_expert, max((shape[-1] for shape in stacks), default=0))
