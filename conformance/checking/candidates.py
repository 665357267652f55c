"""Find the models that a user names: paths, folders, URLs, the Hugging Face Hub and Ollama's store."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..container.model import shard_paths
from ..container.remote import Location, RemoteFile
from ..errors import ConformanceError
from ..inputs import PathLike, expand, model_files, paths_of

_HUB = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.*[^/])")
_OLLAMA_LAYERS = {f"application/vnd.ollama.image.{kind}": kind for kind in ("model", "projector", "adapter")}
_OLLAMA_STORES = ("~/.ollama/models", "/usr/share/ollama/.ollama/models")
_OLLAMA_DEFAULTS = ("registry.ollama.ai", "library")


@dataclass(frozen=True)
class Candidate:
    """Files whose names make them one model."""

    files: tuple[Location, ...]
    # Each folder that the user names is a group, as are the files named one by one. They may be companions.
    group: str
    # What to call the model, if not its path.
    label: str | None = None
    # The SHA-256 that its store says it has.
    sha256: str | None = None
    # Why what the user named cannot be looked at. There are then no files, and `label` says what was named.
    error: str | None = None


def find_candidates(given: PathLike | Iterable[PathLike]) -> list[Candidate]:
    found: dict[object, Candidate] = {}
    for each in paths_of(given):
        for candidate in _candidates(each):
            key = candidate.label or os.path.abspath(str(shard_paths(candidate.files[0])[0]))
            if known := found.get(key):
                candidate = Candidate(
                    tuple(dict.fromkeys(known.files + candidate.files)), known.group, known.label, known.sha256
                )
            found[key] = candidate
    if not found:
        raise ConformanceError("name at least one file")
    return list(found.values())


def _candidates(given: PathLike) -> Iterable[Candidate]:
    name = os.fspath(given)
    if re.match(r"https?://", name, re.I):
        try:
            return [Candidate((RemoteFile.from_url(name),), "")]
        except ValueError as error:
            raise ConformanceError(f"not a valid address: {error}") from None
    if name.startswith("hf://"):
        return [Candidate((_hub_file(name),), "")]
    if name.startswith("ollama:"):
        return _ollama_model(name)
    path = expand(given)
    if (path / "manifests").is_dir() and (path / "blobs").is_dir():
        manifests = sorted(file for file in (path / "manifests").glob("*/*/*/[!.]*") if file.is_file())
        return [candidate for manifest in manifests for candidate in _ollama_layers(path, manifest)]
    return [Candidate((file,), str(path) if path.is_dir() else "") for file in model_files(path)]


def _hub_file(name: str) -> RemoteFile:
    from huggingface_hub import hf_hub_url

    if not (parts := _HUB.fullmatch(name)):
        raise ConformanceError(
            f"{name} does not name a file; write hf://ORG/REPO/FILE.gguf or hf://ORG/REPO@REVISION/FILE.gguf"
        )
    try:
        return RemoteFile(hf_hub_url(parts["repo"], parts["file"], revision=parts["revision"]), name)
    except ValueError as error:
        raise ConformanceError(f"{name}: {error}") from None


def _ollama_model(name: str) -> Iterator[Candidate]:
    model, _, tag = name.removeprefix("ollama:").partition(":")
    parts = model.split("/")
    if len(parts) > 3 or not all(re.fullmatch(r"\w[\w.-]*", part) for part in (*parts, tag or "latest")):
        raise ConformanceError(f"{name} is not an Ollama model; write ollama:NAME or ollama:NAME:TAG")
    stores = [
        expand(store) for store in ([os.environ["OLLAMA_MODELS"]] if os.getenv("OLLAMA_MODELS") else _OLLAMA_STORES)
    ]
    for store in stores:
        manifest = store.joinpath("manifests", *_OLLAMA_DEFAULTS[: 3 - len(parts)], *parts, tag or "latest")
        if os.path.isfile(manifest):
            return _ollama_layers(store, manifest, name)
    raise ConformanceError(f"{name} is not in {stores[0]}; set OLLAMA_MODELS if the store is elsewhere")


def _ollama_layers(store: Path, manifest: Path, name: str | None = None) -> Iterator[Candidate]:
    *model, tag = manifest.parts[-4:]
    name = name or f"ollama:{'/'.join(model).removeprefix('/'.join(_OLLAMA_DEFAULTS) + '/')}:{tag}"
    try:
        layers = [
            (_OLLAMA_LAYERS.get(layer["mediaType"]), layer["digest"])
            for layer in json.loads(manifest.read_bytes())["layers"]
        ]
        wanted = [(kind, re.fullmatch(r"sha256[:-]([0-9a-f]{64})", digest)) for kind, digest in layers if kind]
    except (ValueError, KeyError, TypeError) as error:
        raise ConformanceError(f"{manifest} is not an Ollama manifest: {error}") from None
    if not wanted:
        raise ConformanceError(f"{name} has no GGUF layer")
    for number, (kind, digest) in enumerate(wanted, 1):
        if digest is None:
            raise ConformanceError(f"{manifest} gives its {kind} layer a digest that is not a SHA-256")
        label = name if number == 1 else f"{name} (layer {number}, {kind})"
        yield Candidate((store / "blobs" / f"sha256-{digest[1]}",), name, label, digest[1])
