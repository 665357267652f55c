"""Write the tiny models to a folder."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gguf_conformance.generators.cases import Case
from gguf_conformance.generators.models import write_model
from gguf_conformance.reports import Report, Result, Status
from gguf_conformance.reports.json_format import to_json

from ..architectures.registry import shape_of
from ..container import open_model
from ..container.atomic import atomic_write
from ..suites.selection import select_cases
from ..version import VERSION
from .inputs import PathLike, expand, names
from .verdict import make_report

MANIFEST_SCHEMA = 1


def generate(
    out: PathLike,
    *,
    architectures: str | Iterable[str] = (),
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write `OUT/<arch>/<variant>.gguf` and `OUT/manifest.json`. The report has a result for each file."""
    folder, cases = expand(out), select_cases(names(architectures))
    entries = []
    for case in cases:
        entries.append(_write(case, folder, seed))
        if progress:
            progress(len(entries), len(cases))
    manifest = {"schema": MANIFEST_SCHEMA, "tool": {"name": "gguf-conformance", "version": VERSION}, "seed": seed}
    with atomic_write(folder / "manifest.json") as stream:
        stream.write(to_json({**manifest, "cases": entries}).encode())
    results = [Result(id=str(folder / entry["path"]), status=Status.PASS) for entry in entries]
    return make_report("generate", results, strict=False)


def _write(case: Case, folder: Path, seed: int) -> dict[str, Any]:
    path = folder / f"{case.id}.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_model(case, path, seed)
    model = open_model(path)
    shape = shape_of(model)
    return {
        "id": case.id,
        "architecture": case.architecture.name,
        "variant": case.variant.name,
        "path": f"{case.id}.gguf",
        "bytes": model.size,
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "tensors": len(model.tensors),
        "parameters": model.parameter_count,
        "main_blocks": shape.main_block_count,
        "mtp_blocks": shape.block_count - shape.main_block_count,
    }
