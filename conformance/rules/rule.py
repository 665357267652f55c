"""Rules: documented functions that yield problems."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, cached_property
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

from gguf_conformance.reports import Finding, Item, Severity

from .mend import Mend

T = TypeVar("T")

Authority = Literal["spec", "llama.cpp"]
SPEC: Authority = "spec"
LLAMA_CPP: Authority = "llama.cpp"

_LONGEST_TEXT = 200
_MOST_ITEMS = 512


class Blocked(Exception):
    """The rule cannot run, for the reason given."""


@dataclass(frozen=True)
class Problem:
    """Problems with one message become one finding. Without a message, it is the rule's `says`."""

    subject: str
    expected: Any = None
    actual: Any = None
    message: str | None = None
    detail: str | None = None
    expected_sha256: str | None = None
    actual_sha256: str | None = None
    _: KW_ONLY
    kind: str | None = None
    error: float | None = None
    backtrace: tuple[str, ...] = ()
    mend: Mend | None = field(default=None, compare=False)

    def item(self) -> Item:
        return Item(
            subject=_abridge(self.subject),
            expected=_abridge(self.expected),
            actual=_abridge(self.actual),
            detail=self.detail,
            expected_sha256=self.expected_sha256,
            actual_sha256=self.actual_sha256,
            kind=self.kind,
            error=None if self.error is None else math.inf if math.isnan(self.error) else float(f"{self.error:.2g}"),
            backtrace=self.backtrace or None,
        )


def _abridge(value: Any) -> Any:
    """Keeps a vocabulary or a template from filling the report."""
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[:_LONGEST_TEXT]}... ({len(value)} characters)"
    if isinstance(value, tuple):
        return f"{len(value)} items" if len(value) > _MOST_ITEMS else tuple(map(_abridge, value))
    return value


@dataclass(frozen=True)
class Rule(Generic[T]):
    id: str
    severity: Severity
    follows: Authority
    function: Callable[[T], Iterable[Problem]]
    says: str = ""

    @cached_property
    def about(self) -> object:
        """The type of what it judges."""
        [parameter] = inspect.signature(self.function, eval_str=True).parameters.values()
        return parameter.annotation

    @property
    def summary(self) -> str:
        return self.documentation.partition("\n\n")[0].replace("\n", " ")

    @property
    def documentation(self) -> str:
        return inspect.getdoc(self.function) or ""

    def __call__(self, subject: T) -> list[Finding]:
        return self.report(self.function(subject))

    def report(self, problems: Iterable[Problem]) -> list[Finding]:
        by_message = defaultdict(list)
        for problem in problems:
            by_message[problem.message].append(problem.item())
        return [
            Finding(rule=self.id, severity=self.severity, message=message or self.says, items=tuple(items))
            for message, items in by_message.items()
        ]


def rule(
    rule_id: str, severity: Severity, follows: Authority = LLAMA_CPP, *, says: str = ""
) -> Callable[[Callable[[T], Iterable[Problem]]], Rule[T]]:
    return lambda function: Rule(rule_id, severity, follows, function, says)


@cache
def rules_of(*modules: ModuleType) -> tuple[Rule[Any], ...]:
    """The rules that the modules define, in the order in which they are written."""
    return tuple(
        each
        for module in modules
        for each in vars(module).values()
        if isinstance(each, Rule) and each.function.__module__ == module.__name__
    )


def by_id(rules: Iterable[Rule[Any]]) -> dict[str, Rule[Any]]:
    found: dict[str, Rule[Any]] = {}
    for each in sorted(rules, key=lambda each: each.id):
        if found.setdefault(each.id, each) is not each:
            raise ValueError(f"{each.id} is defined twice")
    return found
