"""What `--source` can name. These are plain data, which go to other processes."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...container.hub import HUB_SCHEME, Snapshot
from ...container.model import first_shard, shard_paths
from ...errors import ConformanceError, UnsupportedCheckpoint
from ...inputs import PathLike, existing_file, expand, is_model_name
from ...reference.checkpoints.download import download_checkpoint
from ...reference.convert.families import family_of


@dataclass(frozen=True)
class SourceCheckpoint:
    folder: Path
    pre_tokenizer: str | None = None


@dataclass(frozen=True)
class SourceGguf:
    """The model that a quant was made from: a file, or any shard of a set."""

    path: Path


@dataclass(frozen=True)
class UnsupportedSource:
    """A checkpoint that cannot be converted here. It blocks the rules about a source, and no others."""

    reason: str


Source = SourceCheckpoint | SourceGguf | UnsupportedSource


def is_address(given: PathLike) -> bool:
    return os.fspath(given).startswith(HUB_SCHEME)


def find_source(given: PathLike, pre_tokenizer: str | None = None) -> Source:
    """A checkpoint's folder, a GGUF file, a folder with one GGUF model, or `hf://` and any of those."""
    if is_address(given):
        return _on_hub(os.fspath(given), pre_tokenizer)
    path = expand(given).absolute()
    if not os.path.isdir(path):
        return SourceGguf(existing_file(path))
    name = _only_gguf(str(path), [each.name for each in path.glob("[!.]*")])
    return SourceGguf(existing_file(path / name)) if name else SourceCheckpoint(path, pre_tokenizer)


def source_name(given: PathLike) -> str:
    """For reports and certificates, which say nothing of this machine's folders."""
    if is_address(given):
        return os.fspath(given)
    path = expand(given)
    # In the Hub's cache a file is a link to a blob, whose name is a hash.
    return path.resolve().name if os.path.isdir(path) else first_shard(path).name


def _on_hub(address: str, pre_tokenizer: str | None) -> Source:
    snapshot = Snapshot.at(address)
    if name := snapshot.named_file or _only_gguf(address, [each for each in snapshot.names if "/" not in each]):
        given = snapshot.fetch(name)
        for shard in shard_paths(given):
            if shard != given and shard.name in snapshot.names:
                snapshot.fetch(shard.name)
        return SourceGguf(given)
    try:
        return SourceCheckpoint(download_checkpoint(snapshot, vet=family_of), pre_tokenizer)
    except UnsupportedCheckpoint as reason:
        return UnsupportedSource(str(reason))


def _only_gguf(folder: str, names: list[str]) -> str | None:
    """None for a checkpoint, which may have GGUF files beside its weights. Some GGUF repositories have a config."""
    if "config.json" in names and any(name.endswith((".safetensors", ".index.json", ".bin")) for name in names):
        return None
    models = {first_shard(Path(name)): name for name in sorted(names, reverse=True) if is_model_name(name)}
    if len(models) > 1:
        raise ConformanceError(
            f"{folder} holds {len(models)} GGUF models; name the source, as in {min(models.values())}"
        )
    return next(iter(models.values()), None)
