"""Bring a checkpoint from the Hugging Face Hub into its library's cache, without the files that are never read."""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from ...container.hub import Snapshot
from ...container.text_file import read_text
from ...errors import ConformanceError, UnsupportedCheckpoint
from .checkpoint import INDEX, read_json

# All that is read from a checkpoint but its main weights. A test holds this to the files that are opened.
DESCRIPTIONS = (
    "config.json",
    "generation_config.json",
    INDEX,
    "tokenizer.json",
    "tokenizer.model",
    "spiece.model",
    "vocab.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
    "modules.json",
)
# And in the folder of each sentence-transformers module, which may have any name.
OF_A_MODULE = ("config.json", "model.safetensors")


def download_checkpoint(
    snapshot: Snapshot, *, also: Collection[str] = (), vet: Callable[[Mapping[str, Any]], object] | None = None
) -> Path:
    """The local folder. `also` has patterns for more files. `vet` may refuse the config before weights come."""
    if "config.json" not in snapshot.names:
        raise ConformanceError(f"{snapshot.address} has no config.json")
    folder = snapshot.fetch("config.json").parent
    if vet:
        vet(read_json(folder / "config.json"))
    for name in _matching(snapshot, (*DESCRIPTIONS, *also)):
        snapshot.fetch(name)
    for name in (*_weights(snapshot, folder), *_modules(snapshot, folder)):
        # What is listed and absent is named when the checkpoint is opened.
        if name in snapshot.names:
            snapshot.fetch(name)
    return folder


def _matching(snapshot: Snapshot, patterns: Collection[str]) -> list[str]:
    return [name for name in snapshot.names if any(PurePosixPath("/", name).match(f"/{each}") for each in patterns)]


def _weights(snapshot: Snapshot, folder: Path) -> list[str]:
    if INDEX in snapshot.names:
        listed = read_json(folder / INDEX).get("weight_map")
        return sorted(set(map(str, listed.values()))) if isinstance(listed, dict) else []
    present = _matching(snapshot, ["*.safetensors"])
    if "model.safetensors" in present:
        return ["model.safetensors"]
    if len(present) > 1:
        raise ConformanceError(f"{snapshot.address} has {len(present)} safetensors files and no {INDEX}")
    if not present and (pickles := _matching(snapshot, ["*model*.bin", "*model*.pt", "*model*.pth"])):
        raise UnsupportedCheckpoint(f"{snapshot.address} has only pickle weights ({pickles[0]})")
    return present


def _modules(snapshot: Snapshot, folder: Path) -> list[str]:
    # A malformed listing is named when the modules are read.
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if "modules.json" in snapshot.names:
            paths = [module["path"] for module in json.loads(read_text(folder / "modules.json"))]
            return [str(PurePosixPath(path, name)) for path in paths if path for name in OF_A_MODULE]
    return []
