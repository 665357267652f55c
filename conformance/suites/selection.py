"""What the user asked to have run, from which each suite makes its cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gguf_conformance.generators.recipes import select_recipes

from ..globs import matches
from ..targets.target import Target
from .specimens import Specimen, generated, own_models


@dataclass(frozen=True)
class Selection:
    target: Target
    # Globs over the names of architectures, and over case ids.
    architectures: Sequence[str] = ()
    cases: Sequence[str] = ()
    # The user's own models, which take the place of generated ones.
    paths: Sequence[Path] = ()
    # A real tokenizer for tiny checkpoints.
    tokenizer: Path | None = None
    # Whether each suite runs only the cases that it calls quick.
    quick: bool = False
    # Globs over `<architecture>/<variant>`, which narrow the generated models.
    recipes: Sequence[str] = ()

    @cached_property
    def found(self) -> list[Specimen]:
        """The selected models, damaged or not."""
        if self.paths:
            return list(own_models(self.paths, self.architectures))
        recipes = select_recipes(self.architectures, list(self.target.architectures or ()))
        return [generated(recipe) for recipe in recipes if matches(recipe.id, self.recipes)]

    @property
    def specimens(self) -> list[Specimen]:
        """Those that may be given to native code."""
        return [each for each in self.found if each.damage is None]

    def includes(self, architecture: str) -> bool:
        return matches(architecture, self.architectures)
