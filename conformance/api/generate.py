"""Write the tiny models to a folder."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from gguf_conformance.generators.checkpoints.case import CheckpointCase
from gguf_conformance.generators.drafts import Draft
from gguf_conformance.generators.faults import FAULTS, Fault
from gguf_conformance.generators.models import write_model
from gguf_conformance.generators.recipes import Recipe
from gguf_conformance.reports import Report, Result, Status
from gguf_conformance.reports.json_format import to_json

from ..architectures.registry import view_of
from ..container import open_model
from ..container.atomic import atomic_tree, atomic_write
from ..errors import ConformanceError
from ..inputs import PathLike, expand, names
from ..reporting.verdict import make_report
from ..suites.convert import select_checkpoints
from ..suites.selection import matches, select_recipes
from ..version import VERSION

MANIFEST_SCHEMA = 1
_MANIFEST = "manifest.json"

# Writes one case, and returns its entry in the manifest.
_Writer = Callable[[], dict[str, Any]]


def generate(
    out: PathLike,
    *,
    kind: str = "models",
    architectures: str | Iterable[str] = (),
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write tiny models, tiny checkpoints or the fault corpus, and `OUT/manifest.json`, with a result for each case."""
    if kind not in _WRITERS:
        raise ConformanceError(f"there is no kind '{kind}'; use {' or '.join(_WRITERS)}")
    folder = expand(out)
    with atomic_tree(folder, _MANIFEST) as staged:
        writers = _WRITERS[kind](staged, names(architectures), seed)
        entries = []
        for write in writers:
            entries.append(write())
            if progress:
                progress(len(entries), len(writers))
        tool = {"name": "gguf-conformance", "version": VERSION}
        manifest = {"schema": MANIFEST_SCHEMA, "tool": tool, "kind": kind, "seed": seed, "cases": entries}
        with atomic_write(staged / _MANIFEST) as stream:
            stream.write(to_json(manifest).encode())
    results = [Result(id=str(folder / entry["path"]), status=Status.PASS) for entry in entries]
    return make_report("generate", results, strict=False)


def _models(folder: Path, architectures: list[str], seed: int) -> list[_Writer]:
    return [partial(_write_model, recipe, folder, seed) for recipe in select_recipes(architectures)]


def _faults(folder: Path, architectures: list[str], seed: int) -> list[_Writer]:
    chosen = [fault for fault in FAULTS if matches(fault.base.partition("/")[0], architectures)]
    if not chosen:
        raise ConformanceError("no fault is built on such an architecture; most are built on llama")
    return [partial(_write_fault, fault, folder, seed) for fault in chosen]


def _checkpoints(folder: Path, architectures: list[str], seed: int) -> list[_Writer]:
    return [partial(_write_checkpoint, case, folder, seed) for case in select_checkpoints(architectures)]


_WRITERS = {"models": _models, "checkpoints": _checkpoints, "faults": _faults}


def _write_checkpoint(case: CheckpointCase, folder: Path, seed: int) -> dict[str, Any]:
    return {
        "id": case.id,
        "architecture": case.architecture,
        "path": case.write(folder / case.id, seed).relative_to(folder).as_posix(),
        "expect": "refuse" if case.refusal else "convert",
    }


def _write_fault(fault: Fault, folder: Path, seed: int) -> dict[str, Any]:
    return {
        "id": f"{fault.expect}/{fault.name}",
        "path": fault.write(Draft.of(fault.base, seed), folder / fault.expect).relative_to(folder).as_posix(),
        "expect": fault.expect,
        "rule": fault.rule,
        "profile": fault.profile,
        "kind": fault.kind,
        "llama_cpp_loads": fault.loads,
    }


def _write_model(recipe: Recipe, folder: Path, seed: int) -> dict[str, Any]:
    path = folder / f"{recipe.id}.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_model(recipe, path, seed)
    model = open_model(path)
    view = view_of(model)
    return {
        "id": recipe.id,
        "architecture": recipe.architecture.name,
        "variant": recipe.variant.name,
        "path": f"{recipe.id}.gguf",
        "bytes": model.size,
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "tensors": len(model.tensors),
        "parameters": model.parameter_count,
        "main_blocks": view.main_block_count,
        "mtp_blocks": view.block_count - view.main_block_count,
    }
