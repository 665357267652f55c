"""For your own tests: tiny models, and assertions. Nothing heavy is imported until one is used."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gguf_conformance.reports import Report

__all__ = ["TinyModel", "assert_conforms", "assert_same_model", "tiny_models"]


@dataclass(frozen=True)
class TinyModel:
    """A generated model. Its layout may vary without changing what it is."""

    architecture: str
    variant: str
    seed: int = 0
    alignment: int | None = None
    # Shuffles the keys and tensors, if not None.
    order: int | None = None

    @property
    def id(self) -> str:
        return f"{self.architecture}/{self.variant}"

    def write(self, path: str | os.PathLike[str]) -> Path:
        import random

        from gguf_conformance.generators.drafts import Draft, u32

        draft = Draft.of(self.id, self.seed).keys(
            {"general.alignment": u32(self.alignment) if self.alignment else None}
        )
        if self.order is not None:
            shuffled = random.Random(self.order).sample
            keys, tensors = list(draft.metadata.items()), list(draft.tensors.items())
            draft = Draft(dict(shuffled(keys, len(keys))), dict(shuffled(tensors, len(tensors))))
        return draft.write(Path(path))


def tiny_models(architectures: str | Iterable[str] = (), variants: str | Iterable[str] = ()) -> list[TinyModel]:
    """Those that match the globs."""
    from gguf_conformance.generators.recipes import select_recipes

    from ..errors import ConformanceError
    from ..globs import matches
    from ..inputs import names

    globs = names(variants)
    cases = [recipe for recipe in select_recipes(names(architectures)) if matches(recipe.variant.name, globs)]
    if not cases:
        raise ConformanceError(f"no variant matches {' or '.join(globs)}")
    return [TinyModel(recipe.architecture.name, recipe.variant.name) for recipe in cases]


def assert_conforms(path: str | os.PathLike[str], **options: Any) -> None:
    """Takes the options of `check`. A file that cannot be judged fails too."""
    __tracebackhide__ = True
    from ..api.check import check

    _require_pass(check(path, **options))


def assert_same_model(a: str | os.PathLike[str], b: str | os.PathLike[str], *, strict: bool = False) -> None:
    """The two are the same by meaning, as `diff` judges it."""
    __tracebackhide__ = True
    from ..api.diff import diff

    _require_pass(diff(a, b, strict=strict))


def _require_pass(report: "Report") -> None:
    __tracebackhide__ = True
    if report.exit_code:
        from gguf_conformance.reports.text import render

        raise AssertionError(render(report))
