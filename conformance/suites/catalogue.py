"""Every suite, in the order in which a report lists them."""

from collections.abc import Sequence
from typing import Any

from gguf_conformance.reports import CaseId

from ..errors import ConformanceError
from ..globs import has_wildcards
from ..targets.target import Target
from .adapter import ADAPTER
from .convert import CONVERT
from .decode import DECODE
from .forward import FORWARD
from .load import LOAD
from .quantize import QUANTIZE
from .reject import REJECT
from .resave import RESAVE
from .selection import Selection
from .split import SPLIT
from .suite import Suite
from .tokenize import TOKENIZE

SUITES: list[Suite[Any]] = [
    LOAD,
    RESAVE,
    QUANTIZE,
    SPLIT,
    REJECT,
    DECODE,
    FORWARD,
    TOKENIZE,
    ADAPTER,
    CONVERT,
]


def choose_suites(names: Sequence[str], *, own_models: bool = False, converter: bool = False) -> list[Suite[Any]]:
    """Those named, in that order. Otherwise the usual ones for a converter, the user's models or generated input."""
    by_name = {suite.name: suite for suite in SUITES}
    if unknown := [name for name in names if name not in by_name]:
        raise ConformanceError(f"there is no suite '{unknown[0]}'; the suites are {', '.join(by_name)}")
    if names:
        chosen = [by_name[name] for name in names]
    elif converter:
        chosen = [suite for suite in SUITES if suite.tests_a_converter]
    else:
        chosen = [suite for suite in SUITES if suite.by_default and (suite.suits_large_models or not own_models)]
    if own_models and (other := next((suite for suite in chosen if not suite.takes_models), None)):
        raise ConformanceError(f"the {other.name} suite makes each {other.takes} itself, so it cannot take --model")
    return chosen


def suites_for(target: Target, suites: Sequence[Suite[Any]]) -> list[Suite[Any]]:
    """Those that the target can take some part in."""
    if usable := [suite for suite in suites if not all(map(target.lacking, suite.needs))]:
        return usable
    raise ConformanceError(f"{target.info.name} has no command for these suites; a converter needs --suite convert")


def covers(suites: Sequence[Suite[Any]], selection: Selection, glob: str) -> bool:
    """Whether a run certainly holds every case that a glob over ids can match."""
    wanted, names = CaseId.parse(glob), {suite.name for suite in suites}
    has_suite = wanted.suite in names or names >= {suite.name for suite in choose_suites(())}
    is_literal = bool(wanted.architecture) and not has_wildcards(wanted.architecture)
    has_architecture = not selection.architectures or (is_literal and selection.includes(wanted.architecture))
    is_quick = not has_wildcards(glob) and any(each.name == wanted.suite and each.is_quick(wanted) for each in suites)
    return has_suite and has_architecture and not selection.cases and (is_quick or not selection.quick)
