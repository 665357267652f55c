"""Name the members of each ladder that differ from the rest."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from gguf_conformance.reports import Result, Severity
from gguf_conformance.reports.display import show

from ...compare.known_keys import CHAT_TEMPLATE
from ...compare.metadata import Change, Kind
from ...container import FormatError, Model, open_model
from ...container.remote import Location
from ...errors import ConformanceError, describe
from ...rules import ladder as ladder_rules
from ...rules.judgement import Judgement
from ...rules.ladder import Dissent, Member
from ...rules.rule import Problem, rules_of
from .grouping import ladders_among
from .rung import ROPE_TENSORS, Rung, Trait

_ABSENT = Trait("", is_stored=False)
_EXCERPT = 40


class _Consensus(NamedTuple):
    # Those that have the ladder's value of a key, the most precise first.
    holders: list[Rung]
    is_tied: bool


def with_ladders(results: Sequence[Result], rungs: Sequence[Rung | None], *, has_source: bool) -> list[Result]:
    """`rungs` has an entry for each result."""
    judged, places = list(results), {id(rung): place for place, rung in enumerate(rungs) if rung}
    for ladder in ladders_among(filter(None, rungs)):
        ladder.sort(key=lambda rung: -_bits(results[places[id(rung)]]))
        members = [results[places[id(rung)]] for rung in ladder]
        for rung, result in zip(ladder, _judged(ladder, members, has_source), strict=True):
            judged[places[id(rung)]] = replace(result, ladder=members[0].id)
    return judged


def _bits(result: Result) -> float:
    return result.size.bits_per_weight if result.size else 0.0


def _judged(ladder: list[Rung], members: list[Result], has_source: bool) -> Iterator[Result]:
    names = dict.fromkeys(name for rung in ladder for name in rung.traits)
    agreed = {name: _consensus(ladder, name) for name in names}
    # Only the headers of an odd member and of one that it differs from are read again, for the values.
    read, rules = lru_cache(maxsize=2)(open_model), rules_of(ladder_rules)
    for rung, result in zip(ladder, members, strict=True):
        # The source knows better than the majority, and its rules have named each member that differs from it.
        if has_source and "source.hparam" not in (result.blocked or ()):
            yield result
            continue
        try:
            judgement = Judgement().run(rules, Member(list(_dissents(rung, result, agreed, read))))
        except (OSError, FormatError, ConformanceError) as error:
            reason = f"it differs from its ladder, and a header could not be read again: {describe(error)}"
            judgement = Judgement().block(rules, reason)
        blocked = {**(result.blocked or {}), **judgement.blocked}
        yield replace(result, findings=(*result.findings, *judgement.findings), blocked=blocked or None)


def _trait(rung: Rung, name: str) -> Trait | None:
    """None where the member has no say. To lack a template is a value like any other."""
    return rung.traits.get(name, _ABSENT if name.startswith((CHAT_TEMPLATE, *ROPE_TENSORS)) else None)


def _consensus(ladder: list[Rung], name: str) -> _Consensus:
    by_value = defaultdict(list)
    for rung in ladder:
        if trait := _trait(rung, name):
            by_value[trait.digest].append(rung)
    most, *others = sorted(by_value.values(), key=len, reverse=True)
    return _Consensus(most, bool(others) and len(others[0]) == len(most))


def _dissents(
    rung: Rung, result: Result, agreed: dict[str, _Consensus], read: Callable[[Location], Model]
) -> Iterator[Dissent]:
    faults = (finding for finding in result.findings if finding.severity is not Severity.INFO)
    reported = {item.subject for finding in faults for item in finding.items}
    for name, (holders, is_tied) in agreed.items():
        own, usual = _trait(rung, name), _trait(holders[0], name)
        if own is None or usual is None or own.digest == usual.digest or name in reported:
            continue
        # Where neither stores the key, its default follows another key, which is the cause.
        if own.is_stored or usual.is_stored:
            problem = _problem(name, read(holders[0].path), read(rung.path))
            if (assumed := usual.assumed if own.is_stored else own.assumed) is not None:
                problem = replace(problem, detail=f"read as {show(assumed)}")
            yield Dissent(problem, len(holders), holders[0].path.name, is_tied)


def _problem(name: str, usual: Model, odd: Model) -> Problem:
    if name in ROPE_TENSORS:
        expected, actual = (tensor.shape if (tensor := model.tensors.get(name)) else None for model in (usual, odd))
        return Problem(name, expected, actual)
    problem = Change(Kind.HPARAM, name, usual.metadata.get(name), odd.metadata.get(name)).problem()
    if isinstance(problem.expected, str) and isinstance(problem.actual, str):
        return replace(problem, detail=_late_difference(problem.expected, problem.actual))
    return problem


def _late_difference(usual: str, odd: str) -> str | None:
    """A report shows only the start of a template."""
    start = sum(1 for _ in takewhile(bool, map(operator.eq, usual, odd)))
    shown = slice(start, start + _EXCERPT)
    return f"from character {start}: {usual[shown]!r} to {odd[shown]!r}" if start > _EXCERPT // 2 else None
