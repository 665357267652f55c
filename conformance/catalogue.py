"""Every rule: those about a file, those about two, and those of each suite."""

import sys
from typing import Any

from .compare import drift
from .compare import rules as differences
from .compare.source import parent_rules, tokenizer_rules
from .compare.source import rules as source_rules
from .quality import rules as quality_rules
from .rules.catalogue import FILE_RULES
from .rules.rule import Rule, by_id, rules_of
from .suites import support, trial
from .suites.catalogue import SUITES


def all_rules() -> dict[str, Rule[Any]]:
    of_suites = (sys.modules[suite.judge.__module__] for suite in SUITES)
    others = rules_of(
        differences, drift, source_rules, tokenizer_rules, parent_rules, quality_rules, support, trial, *of_suites
    )
    return by_id([*FILE_RULES.values(), *others])
