"""Look up what the suite knows."""

import difflib
from collections.abc import Iterable
from typing import Any

from gguf_conformance.generators.recipes import recipes_of, select_recipes
from gguf_conformance.reports import TargetInfo

from .catalogue import all_rules
from .errors import ConformanceError
from .inputs import names
from .suites.agenda import selected_cases
from .suites.catalogue import choose_suites
from .suites.selection import Selection
from .targets.target import Target


def list_rules() -> list[dict[str, str]]:
    return [{"id": each.id, "severity": each.severity.value, "summary": each.summary} for each in all_rules().values()]


def explain(rule_id: str) -> str:
    rules = all_rules()
    if rule_id not in rules:
        close = difflib.get_close_matches(rule_id, rules, 1)
        hint = f"did you mean {close[0]}?" if close else "see `gguf-conformance list rules`"
        raise ConformanceError(f"there is no rule '{rule_id}'; {hint}")
    found = rules[rule_id]
    return f"{found.id} ({found.severity}, follows {found.follows})\n\n{found.documentation}"


def list_architectures(globs: str | Iterable[str] = ()) -> list[dict[str, Any]]:
    chosen = dict.fromkeys(recipe.architecture for recipe in select_recipes(names(globs)))
    return [
        {"name": each.name, "family": each.family, "mtp": each.mtp is not None, "variants": list(recipes_of(each.name))}
        for each in chosen
    ]


def list_cases(globs: str | Iterable[str] = ()) -> list[dict[str, str]]:
    """The id of every result of a full run."""
    able = Target(TargetInfo(name="any", version="any"), driver="", has_runtime=True, repacks=True)
    selection = Selection(able, names(globs))
    return [{"id": str(case.id)} for suite in choose_suites(()) for case in selected_cases(suite, selection)]
