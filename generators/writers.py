"""Write each kind of generated input, and say what its entry in a manifest is."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gguf_conformance.architectures.registry import view_of
from gguf_conformance.container import open_model
from gguf_conformance.errors import ConformanceError
from gguf_conformance.globs import matches

from .checkpoints.case import CheckpointCase
from .checkpoints.catalogue import select_checkpoints
from .faults import FAULTS, Fault
from .models import write_model
from .recipes import Recipe, select_recipes

# Writes one case, and returns its entry.
_Writer = Callable[[], dict[str, Any]]


def _models(folder: Path, architectures: list[str], seed: int) -> list[_Writer]:
    return [partial(write_model_case, recipe, folder, seed) for recipe in select_recipes(architectures)]


def _faults(folder: Path, architectures: list[str], seed: int) -> list[_Writer]:
    chosen = [fault for fault in FAULTS if matches(fault.architecture, architectures)]
    if not chosen:
        raise ConformanceError("no fault is built on such an architecture; most are built on llama")
    return [partial(_write_fault, fault, folder, seed) for fault in chosen]


def _checkpoints(folder: Path, architectures: list[str], seed: int) -> list[_Writer]:
    return [partial(_write_checkpoint, case, folder, seed) for case in select_checkpoints(architectures)]


WRITERS = {"models": _models, "checkpoints": _checkpoints, "faults": _faults}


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
        "path": fault.write(fault.draft(seed), folder / fault.expect).relative_to(folder).as_posix(),
        "expect": fault.expect,
        "rule": fault.rule,
        "profile": fault.profile,
        "kind": fault.kind,
        "llama_cpp_loads": fault.loads,
    }


def write_model_case(recipe: Recipe, folder: Path, seed: int) -> dict[str, Any]:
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
