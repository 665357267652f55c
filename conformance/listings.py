"""Look up what the suite knows."""

import difflib
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from gguf_conformance.generators.recipes import recipes_of, select_recipes
from gguf_conformance.reports import TargetInfo
from gguf_conformance.reports.display import table

from .baselines import shipped
from .baselines.baseline_file import Defect
from .catalogue import all_rules
from .errors import ConformanceError
from .inputs import names
from .suites.agenda import selected_cases
from .suites.catalogue import choose_suites
from .suites.selection import Selection
from .targets.target import Target


def list_rules() -> list[dict[str, str]]:
    return [{"id": each.id, "severity": each.severity.value, "summary": each.summary} for each in all_rules().values()]


def list_defects() -> list[dict[str, Any]]:
    """The shipped defects of llama.cpp, most harmful first."""
    return [
        {
            "id": defect.id,
            "harm": each.harm.value,
            "published": each.published.value,
            "evidence": each.evidence,
            "source": each.source,
            "reason": defect.reason,
        }
        for defect, each in shipped.ranked_defects()
    ]


def explain(rule_id: str) -> str:
    """Also takes the id of a shipped defect."""
    rules = all_rules()
    if found := rules.get(rule_id):
        return f"{found.id} ({found.severity}, follows {found.follows})\n\n{found.documentation}"
    defects = {defect.id: (defect, assessment) for defect, assessment in shipped.ranked_defects()}
    if rule_id in defects:
        return _explain_defect(*defects[rule_id])
    close = difflib.get_close_matches(rule_id, [*rules, *defects], 1)
    hint = f"did you mean {close[0]}?" if close else "see `gguf-conformance list rules` and `list defects`"
    raise ConformanceError(f"there is no rule or defect '{rule_id}'; {hint}")


def _explain_defect(defect: Defect, assessment: shipped.Assessment) -> str:
    ids = [case["id"] for case in list_cases(cases=shipped.case_globs(defect))]
    target, harm = shipped.PINNED_TARGET, assessment.harm
    fields = {
        "harm": [f"{harm.label}. {harm.meaning}"],
        "source": [f"{path}: {', '.join(functions)}" for path, functions in assessment.source.items()],
        "published models": [f"{assessment.published}. {assessment.evidence}"],
        "architectures": [shipped.affected(defect, ids)],
    }
    rows = [
        (name if number == 0 else "", line)
        for name, texts in fields.items()
        for number, line in enumerate(line for text in texts for line in _wrapped(text, 100))
    ]
    # The command stays on one line, to be pasted.
    rows.append(("reproduce", shipped.reproducer(defect, ids)))
    title = f"{defect.id} (known in {target.name} {target.version})"
    return "\n".join([title, "", *_wrapped(shipped.description(defect), 120), "", *table(rows)])


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)


def list_architectures(globs: str | Iterable[str] = ()) -> list[dict[str, Any]]:
    chosen = dict.fromkeys(recipe.architecture for recipe in select_recipes(names(globs)))
    return [
        {"name": each.name, "family": each.family, "mtp": each.mtp is not None, "variants": list(recipes_of(each.name))}
        for each in chosen
    ]


def list_cases(
    globs: str | Iterable[str] = (), *, cases: Sequence[str] = (), quick: bool = False
) -> list[dict[str, str]]:
    """The id of every result of a full run, or of a quick one. `cases` are globs, as for `--case`."""
    able = Target(TargetInfo(name="any", version="any"), driver="", has_runtime=True, repacks=True)
    selection = Selection(able, names(globs), cases, quick=quick)
    return [{"id": str(case.id)} for suite in choose_suites(()) for case in selected_cases(suite, selection)]
