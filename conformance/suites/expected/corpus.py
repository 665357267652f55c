"""Write tiny models with their token ids and the reference's outputs. docs/commands.md describes the files."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gguf_conformance.generators.plan import plan
from gguf_conformance.generators.recipes import Recipe, select_recipes
from gguf_conformance.generators.writers import write_model_case

from ...architectures.registry import view_of
from ...container import open_model
from ...reference.forward import NoReference
from ...reference.forward.compute import Reference
from ...targets.driver import ROUNDED_TOLERANCE, Evaluation
from ..feeding.untied import indexer_chooses
from ..observe import steps_for
from ..probes import probes_for
from ..rounding import noise_in
from .models import comparable
from .tolerance import EXACT, Tolerance, tolerance_for


def writers_with_logits(folder: Path, architectures: list[str], seed: int) -> list[Callable[[], dict[str, Any]]]:
    """Each writes one case, and returns its entry in the manifest."""
    return [partial(_write_case, recipe, folder, seed) for recipe in select_recipes(architectures)]


def _write_case(recipe: Recipe, folder: Path, seed: int) -> dict[str, Any]:
    entry = write_model_case(recipe, folder, seed)
    model = open_model(folder / entry["path"])
    try:
        evaluation = _evaluation(recipe)
        written = comparable(recipe, rounds=tolerance_for(model, view_of(model)) != EXACT)
        if written != recipe:
            entry = write_model_case(written, folder, seed)
        expected = _write_expected(folder, entry["id"], evaluation)
    except NoReference as reason:
        return write_model_case(recipe, folder, seed) | {"no_expected": str(reason)}
    return entry | {"expected": expected}


def _evaluation(recipe: Recipe) -> Evaluation:
    """What suite `forward` feeds the model's main blocks."""
    view = plan(recipe.architecture, recipe.variant).view
    steps = steps_for(view, probes_for(view.vocab, recipe.id), False, None, recipe.variant.cannot_run)
    if reason := steps.skipped.get(name := view.architecture.run.gives):
        raise NoReference(reason)
    evaluation: Evaluation = steps.calls[name][1]
    if reason := evaluation.beyond_token_ids:
        raise NoReference(reason)
    return evaluation


def _write_expected(folder: Path, name: str, evaluation: Evaluation) -> dict[str, Any]:
    model = open_model(folder / f"{name}.gguf")
    view = view_of(model)
    outputs = np.stack(Reference(model, view).main(evaluation.sequences).outputs).astype("<f4")
    tokens, path = f"{name}.tokens.txt", f"{name}.{evaluation.gives}.f32"
    (folder / tokens).write_bytes("".join(",".join(map(str, each)) + "\n" for each in evaluation.sequences).encode())
    (folder / path).write_bytes(data := outputs.tobytes())
    described = {
        "output": evaluation.gives,
        "tokens": tokens,
        "path": path,
        "sha256": hashlib.sha256(data).hexdigest(),
        "shape": outputs.shape,
        **_limit(tolerance_for(model, view)),
    }
    if indexer_chooses(view):
        # Rounding may change what it picks, and no probe is known to be clear of that.
        return described
    return described | {"rounded": _limit(tolerance_for(model, view, noise_in(view, ROUNDED_TOLERANCE)))}


def _limit(tolerance: Tolerance) -> dict[str, Any]:
    return {"tolerance": tolerance.nmse, "by_median": tolerance.by_median}
