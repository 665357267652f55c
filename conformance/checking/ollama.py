"""Ollama's store: a manifest for each model's name, and blobs named for their digests."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..container.text_file import read_bounded
from ..errors import ConformanceError
from ..inputs import cannot_read, existing_file, expand, walk

OLLAMA_SCHEME = "ollama:"

_GGUF_LAYERS = {f"application/vnd.ollama.image.{kind}": kind for kind in ("model", "projector", "adapter", "draft")}
_DEFAULT_STORES = ("~/.ollama/models", "/usr/share/ollama/.ollama/models")
# A manifest's path in `manifests/` is these parts of the model's name.
_DEFAULT_PARTS = {"host": "registry.ollama.ai", "namespace": "library", "model": "", "tag": "latest"}
_WORD = r"\w[\w.-]*"
_NAME = re.compile(
    rf"(?:(?:(?:https?://)?(?P<host>\w[\w.:-]*)/)?(?P<namespace>{_WORD})/)?(?P<model>{_WORD})(?::(?P<tag>{_WORD})?)?"
)
_DIGEST = re.compile(r"sha256[:-]([0-9a-fA-F]{64})")


@dataclass(frozen=True)
class Layer:
    kind: str
    # As the manifest spells it, which is how the blob is named. None if the manifest gives no SHA-256.
    sha256: str | None


def is_store(folder: Path) -> bool:
    return os.path.isdir(folder / "manifests") and os.path.isdir(folder / "blobs")


def blob_path(store: Path, sha256: str) -> Path:
    return store / "blobs" / f"sha256-{sha256}"


def list_manifests(store: Path) -> tuple[list[Path], list[OSError]]:
    """Also gives the errors of the folders that cannot be listed."""
    root = store / "manifests"
    found, unreadable = walk(root)
    return [path for path in found if len(path.relative_to(root).parts) == len(_DEFAULT_PARTS)], unreadable


def name_of(manifest: Path) -> str:
    *model, tag = _parts(manifest)
    short = "/".join(model).removeprefix("{host}/{namespace}/".format_map(_DEFAULT_PARTS))
    return f"{OLLAMA_SCHEME}{short}:{tag}"


def find_manifest(name: str) -> tuple[Path, Path]:
    """The store that has `ollama:[[HOST/]NAMESPACE/]MODEL[:TAG]`, and the manifest. Ollama ignores case."""
    if not (given := _NAME.fullmatch(name.removeprefix(OLLAMA_SCHEME))):
        raise ConformanceError(f"{name} is not an Ollama model; write ollama:NAME or ollama:NAME:TAG")
    parts = [given[part] or default for part, default in _DEFAULT_PARTS.items()]
    chosen = os.getenv("OLLAMA_MODELS")
    stores = [expand(each) for each in ([chosen] if chosen else _DEFAULT_STORES)]
    denied = []
    for store in stores:
        if os.path.lexists(exact := store.joinpath("manifests", *parts)):
            return store, exact
        manifests, unreadable = list_manifests(store)
        for manifest in manifests:
            if "/".join(_parts(manifest)).lower() == "/".join(parts).lower():
                return store, manifest
        denied += [error for error in unreadable if isinstance(error, PermissionError)]
    if denied:
        raise ConformanceError(f"{name} was not found, and {cannot_read(denied[0])}")
    raise ConformanceError(f"{name} is not in {stores[0]}; set OLLAMA_MODELS if the store is elsewhere")


def read_layers(manifest: Path) -> list[Layer]:
    """Those that are GGUF files, with any draft model last."""
    try:
        listed = _listed_layers(json.loads(read_bounded(existing_file(manifest))))
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{manifest} is not an Ollama manifest: {error}") from None
    layers = []
    for layer in listed:
        if kind := _GGUF_LAYERS.get(str(layer.get("mediaType"))):
            digest = _DIGEST.fullmatch(str(layer.get("digest")))
            layers.append(Layer(kind, digest[1] if digest else None))
    if not layers:
        raise ConformanceError(f"{name_of(manifest)} has no GGUF layer; cloud and safetensors models have none")
    return sorted(layers, key=lambda layer: layer.kind == "draft")


def _parts(manifest: Path) -> tuple[str, ...]:
    return manifest.parts[-len(_DEFAULT_PARTS) :]


def _listed_layers(document: object) -> list[dict[str, object]]:
    if not isinstance(document, dict) or "layers" not in document:
        raise ValueError("it has no 'layers'")
    # Go writes an empty list as null.
    listed = [] if document["layers"] is None else document["layers"]
    if not isinstance(listed, list) or not all(isinstance(layer, dict) for layer in listed):
        raise ValueError("'layers' is not a list of objects")
    return listed
