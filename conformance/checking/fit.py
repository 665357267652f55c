"""Hold projectors, adapters and importance matrices against the models checked with them."""

import os
from collections.abc import Sequence
from dataclasses import replace

from gguf_conformance.reports import Result

from ..rules.companions import Outline
from ..rules.fit import FIT_RULES, Fit
from ..rules.judgement import Judgement
from .examine import Examined


def _folder(examined: Examined) -> str:
    return os.path.dirname(str(examined.candidate.files[0]))


def _models(candidates: Sequence[Examined]) -> list[Outline]:
    return [
        each.outline for each in candidates if each.outline and each.outline.role == "model" and each.outline.shapes
    ]


def with_fit(examined: Examined, everything: Sequence[Examined]) -> Result:
    """A companion must fit one of the models in its own folder or, if there are none, one of its group."""
    result, outline = examined.result, examined.outline
    if outline is None or outline.role == "model":
        return result
    fits = FIT_RULES[outline.role]
    group = [each for each in everything if each.candidate.group == examined.candidate.group]
    beside = [each for each in group if _folder(each) == _folder(examined)]
    bases = _models(beside) or _models(group)
    verdicts = [Judgement().run([fits], Fit(outline, base)) for base in bases]
    if any(not each.findings and not each.blocked for each in verdicts):
        return result
    if undecided := [each.blocked[fits.id] for each in verdicts if each.blocked]:
        reason = undecided[0]
    elif len({(base.architecture, base.width) for base in bases}) == 1:
        return replace(result, findings=(*result.findings, *verdicts[0].findings))
    else:
        # Among unrelated models, its own may simply not be there.
        reason = "it fits none of several different models" if bases else "no model was checked with it"
    return replace(result, blocked={**(result.blocked or {}), fits.id: reason})
