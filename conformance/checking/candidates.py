"""Find the models that a user names: paths, folders, URLs, the Hugging Face Hub and Ollama's store."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..container import hub
from ..container.fetching import NoReply
from ..container.model import first_shard
from ..container.remote import Location, RemoteFile
from ..errors import ConformanceError, describe
from ..inputs import (
    PathLike,
    cannot_read,
    existing_file,
    expand,
    holds_no_models,
    is_hidden,
    is_model_name,
    paths_of,
    search,
)
from . import ollama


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
    """What cannot be looked at is a candidate with an `error`. If there are no others, that is raised."""
    by_model = defaultdict(list)
    for each in paths_of(given):
        for candidate in _candidates(each):
            by_model[_identity(candidate)].append(candidate)
    for label in [label for label, path in by_model if label and not path]:
        # A first shard that cannot be used is the matter of its set, whose result has the same id.
        if siblings := by_model.get((None, os.path.abspath(label))):
            siblings.append(Candidate((Path(label),), ""))
            del by_model[label, None]
    found = [
        replace(alike[0], files=tuple(dict.fromkeys(file for each in alike for file in each.files)))
        for alike in by_model.values()
    ]
    if all(candidate.error for candidate in found):
        raise ConformanceError("; ".join(str(candidate.error) for candidate in found) or "name at least one file")
    return found


def _identity(candidate: Candidate) -> tuple[str | None, str | None]:
    """Two stores may each have a model of one name."""
    return candidate.label, os.path.abspath(str(first_shard(candidate.files[0]))) if candidate.files else None


def _unusable(label: PathLike, error: str) -> Candidate:
    return Candidate((), "", os.fspath(label), error=error)


def _candidates(given: PathLike) -> list[Candidate]:
    name = os.fspath(given)
    if re.match(r"https?://", name, re.I):
        return [_at_url(name)]
    try:
        if name.startswith(hub.HUB_SCHEME):
            return _on_hub(name)
        if name.startswith(ollama.OLLAMA_SCHEME):
            return list(_in_manifest(*ollama.find_manifest(name), name))
        path = expand(given)
        return _in_folder(path) if os.path.isdir(path) else [Candidate((existing_file(path),), "")]
    except (ConformanceError, OSError) as error:
        return [_unusable(name, describe(error))]


def _at_url(url: str) -> Candidate:
    try:
        return Candidate((RemoteFile.from_url(url),), "")
    except ValueError:
        # The error's own text may hold the credentials.
        shown = re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)
        return _unusable(shown, f"{shown} is not a valid address")


def _on_hub(address: str) -> list[Candidate]:
    uri = hub.parse_address(address)
    if uri.path_in_repo and not address.endswith("/"):
        file = RemoteFile(hub.file_url(uri, uri.path_in_repo), address)
        # Only the Hub can say whether any other name is a file or a folder.
        if is_model_name(file.name) or file.exists():
            return [Candidate((file,), "")]
    folder = address.rstrip("/")
    try:
        paths = hub.list_files(uri)
    except NoReply as error:
        raise ConformanceError(f"{address}: {error}") from None
    found = []
    for path in sorted(paths):
        below = path.removeprefix(f"{uri.path_in_repo}/")
        if is_model_name(below) and not any(map(is_hidden, below.split("/"))):
            found.append(Candidate((RemoteFile(hub.file_url(uri, path), f"{folder}/{below}"),), folder))
    return found or [_unusable(address, holds_no_models(address))]


def _in_folder(folder: Path) -> list[Candidate]:
    files, unreadable = search(folder)
    manifests, unreadable_in_store = ollama.list_manifests(folder) if ollama.is_store(folder) else ([], [])
    found = [each for manifest in manifests for each in _in_manifest(folder, manifest, ollama.name_of(manifest))]
    # A tag may end in .gguf, and it is the name of its manifest.
    found += [Candidate((file,), str(folder)) for file in sorted(set(files) - set(manifests))]
    found += [_unusable(error.filename, cannot_read(error)) for error in unreadable + unreadable_in_store]
    return found or [_unusable(folder, holds_no_models(folder))]


def _in_manifest(store: Path, manifest: Path, name: str) -> Iterator[Candidate]:
    try:
        layers = ollama.read_layers(manifest)
    except (ConformanceError, OSError) as error:
        yield _unusable(name, describe(error))
        return
    for number, layer in enumerate(layers, 1):
        label = name if number == 1 else f"{name} (layer {number}, {layer.kind})"
        if layer.sha256 is None:
            yield _unusable(label, f"{manifest} gives its {layer.kind} layer a digest that is not a SHA-256")
            continue
        # Projectors and adapters are for the main model, and must not be held against its draft model.
        group = label if layer.kind == "draft" else name
        yield Candidate((ollama.blob_path(store, layer.sha256),), group, label, layer.sha256.lower())
