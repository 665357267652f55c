"""The tiny models whose outputs have one right answer."""

from gguf_conformance.generators.recipes import Recipe

from ..feeding.untied import meaningful, untied
from ..specimens import generated


def comparable(recipe: Recipe, *, rounds: bool) -> Recipe:
    """With the hparams changed that would leave a token's outputs undefined, for a target that `rounds` or not."""
    return untied(recipe, rounds=rounds, drafts=generated(recipe).has_mtp, base=meaningful)
