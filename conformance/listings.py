"""Look up what the suite knows."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any

from gguf_conformance.generators.recipes import recipes_of

from .errors import ConformanceError
from .inputs import names
from .rules.rule import LLAMA_CPP, RULES, Rule
from .suites import SUITES
from .suites.coverage import case_modes
from .suites.reject import REJECT, faults_for
from .suites.selection import select_recipes


def all_rules() -> dict[str, Rule[Any]]:
    # Importing the commands defines the rules that they use.
    for command in ("run", "check", "verify"):
        importlib.import_module(f".api.{command}", __package__)
    return dict(sorted(RULES.items()))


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
    cases = select_recipes(names(globs))
    ids = [
        mode.result_id(suite, recipe.id) for suite in SUITES for recipe in cases for mode in case_modes(suite, recipe)
    ]
    chosen = {recipe.architecture.name for recipe in cases}
    ids += [f"{REJECT}/{case_id}" for case_id in faults_for(LLAMA_CPP) if case_id.partition("/")[0] in chosen]
    return [{"id": each} for each in ids]
