"""Hold projectors, adapters and importance matrices against the models checked with them."""

from collections.abc import Sequence
from dataclasses import replace

from gguf_conformance.reports import Result

from ..rules.companions import FIT_RULES, Pair
from .examine import Examined


def with_fit(examined: Examined, everything: Sequence[Examined]) -> Result:
    """A companion must fit some model of its group. Files named one by one form a group, as does each folder."""
    result, outline = examined.result, examined.outline
    if outline is None or outline.role == "model":
        return result
    fits = FIT_RULES[outline.role]
    neighbours = (each.outline for each in everything if each.source.group == examined.source.group)
    bases = [base for base in neighbours if base and base.role == "model" and base.shapes]
    verdicts = [fits(Pair(outline, base)) for base in bases]
    if not all(verdicts):
        return result
    # Among unrelated models, its own may simply not be there.
    if len({(base.architecture, base.width) for base in bases}) == 1:
        return replace(result, findings=(*result.findings, *verdicts[0]))
    reason = "it fits none of several different models" if bases else "no model was checked with it"
    return replace(result, blocked={**(result.blocked or {}), fits.id: reason})
