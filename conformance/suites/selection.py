"""What the user asked to have run, from which each suite makes its cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gguf_conformance.generators.recipes import recipes_of, require_known
from gguf_conformance.reports import CaseId

from ..architectures.registry import architectures
from ..globs import has_wildcards, matches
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
        require_known(self.architectures, list(self.target.architectures or ()))
        names = (name for name in architectures() if self.includes(name) and self._may_have_cases(name))
        recipes = (recipe for name in names for recipe in recipes_of(name).values())
        return [generated(recipe) for recipe in recipes if matches(recipe.id, self.recipes)]

    @property
    def specimens(self) -> list[Specimen]:
        """Those that may be given to native code."""
        return [each for each in self.found if each.damage is None]

    def includes(self, architecture: str) -> bool:
        return matches(architecture, self.architectures)

    def _may_have_cases(self, architecture: str) -> bool:
        """Listing every architecture's models takes far longer than running the one case that a user asked for."""
        return not self.cases or any(
            case.architecture == architecture or has_wildcards(case.suite + case.architecture)
            for case in map(CaseId.parse, self.cases)
        )
