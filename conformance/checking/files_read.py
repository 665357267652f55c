"""Which local files a command reads, given what the user named. No output may take the place of one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..compare.source.original import open_parent
from ..compare.source.sources import Source, SourceCheckpoint, SourceGguf, find_source, is_address
from ..errors import ConformanceError, UnsupportedCheckpoint
from ..inputs import PathLike, expand
from ..reference.checkpoints.checkpoint import open_checkpoint
from ..reference.checkpoints.download import DESCRIPTIONS, OF_A_MODULE
from ..reference.convert.modules import listed_modules
from ..targets.converter import SCRIPT
from .candidates import Candidate, find_candidates


def source_files(source: Source) -> list[Path]:
    if isinstance(source, SourceGguf):
        return [path for path in open_parent(source.path).paths if isinstance(path, Path)]
    return checkpoint_files(source.folder) if isinstance(source, SourceCheckpoint) else []


def checkpoint_files(folder: Path) -> list[Path]:
    """Without what the folder merely holds: a model card, other formats' weights, or our own outputs."""
    weights = {tensor.path for tensor in open_checkpoint(folder).tensors.values()}
    modules = (module for module in listed_modules(folder) if module.kind in ("Pooling", "Dense"))
    of_modules = (folder / module.path / name for module in modules for name in OF_A_MODULE)
    return sorted({*weights, *_descriptions(folder), *filter(Path.is_file, of_modules)})


def _descriptions(folder: Path) -> Iterator[Path]:
    return (path for pattern in DESCRIPTIONS for path in folder.glob(pattern) if path.is_file())


def candidate_files(candidates: Iterable[Candidate]) -> Iterator[Path]:
    stores = set()
    for candidate in candidates:
        for file in candidate.files:
            if isinstance(file, Path):
                yield file
                if candidate.sha256:
                    stores.add(file.parent.parent)
    for store in stores:
        yield from _store_files(store)


def named_files(paths: Iterable[str]) -> Iterator[PathLike]:
    """For anything that `check` takes. No server is asked."""
    local = [path for path in paths if "://" not in path or os.path.lexists(path)]
    yield from local
    # The command itself says what is wrong with an input.
    with suppress(ConformanceError):
        yield from candidate_files(find_candidates(local))
    for folder in map(expand, local):
        if os.path.isdir(folder / "blobs"):
            yield from _store_files(folder)


def _store_files(store: Path) -> list[Path]:
    return [*store.glob("manifests/**/*"), *store.glob("blobs/*")]


def settings_files(config: PathLike | None, source: PathLike | None) -> Iterator[PathLike]:
    """What `check` reads beside the models and plugins."""
    yield from [config] if config else filter(os.path.isfile, _projects())
    if source is not None and not is_address(source):
        try:
            yield from source_files(find_source(source))
        except UnsupportedCheckpoint:
            yield from _descriptions(expand(source))


def _projects() -> Iterator[Path]:
    return (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))


def target_files(target: object, converter: str | None, tokenizer: PathLike | None) -> Iterator[Path]:
    """What `run` reads to drive a target. A converter is a checkout, or a command whose words may be files."""
    words = [target] if isinstance(target, str) else []
    words += [converter, os.path.join(converter, SCRIPT), *converter.split()] if converter else []
    yield from filter(os.path.isfile, map(expand, words))
    yield from () if tokenizer is None else _descriptions(expand(tokenizer))
