"""Judge a case that an earlier report lacks, by the defects that the report shows across architectures."""

import re
from collections import defaultdict
from collections.abc import Iterable

from gguf_conformance.reports import CaseId, Item, Result, Severity
from gguf_conformance.reports.clustering import INERT
from gguf_conformance.reports.symptoms import REFUSED, is_failure

from ..architectures.variants import PLAIN
from ..suites.catalogue import SUITES
from .steps import Sighting, Step, sightings

# A graph is written for one architecture, and a few authors make the same mistake, which a new one should hear of.
_GRAPHS_FOR_A_SHARED_CAUSE = 5


def _kin(case: CaseId) -> tuple[str, str]:
    """Variants such as mtp and mtp-2 meet the same defects."""
    return case.variant.partition("-")[0], case.mode


def _key(case: CaseId, found: Sighting) -> tuple[str, str, str]:
    subject = re.sub(r"\.\d+\.", ".*.", found.subject.removeprefix(f"{case.architecture}."))
    return case.suite, found.rule, subject


class GeneralDefects:
    def __init__(self, earlier: Iterable[Result]) -> None:
        self._shown: dict[tuple[str, str, str], list[tuple[CaseId, Item]]] = defaultdict(list)
        # By suite and kind of case, the architectures that were judged.
        self._tried: dict[str, dict[tuple[str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
        for result in (each for each in earlier if each.is_judged):
            case = CaseId.parse(result.id)
            self._tried[case.suite][_kin(case)].add(case.architecture)
            for found in sightings(result):
                if found.severity is not Severity.INFO:
                    self._shown[_key(case, found)].append((case, found.item))

    def known_in(self, result: Result) -> set[Sighting]:
        """What a saved file's known damage does to the reloaded model is known too, short of a crash."""
        case, found = CaseId.parse(result.id), [each for each in sightings(result) if each.severity != Severity.INFO]
        later = {each for each in found if result.tensors and each.step > Step.COMPARE}
        known = {each for each in found if each not in later and self._is_general(case, each)}
        if any(each.step is Step.COMPARE and each.rule not in INERT for each in known):
            crashes = {each for each in later if is_failure(each.item) and each.item.actual != REFUSED}
            known |= {each for each in later if each not in crashes or self._is_general(case, each)}
        return known

    def _is_general(self, case: CaseId, found: Sighting) -> bool:
        shown = [other for other, item in self._shown.get(_key(case, found), ()) if _is_alike(item, found.item)]
        in_plain = {
            other.architecture for other in shown if other.variant == PLAIN.name and other.mode in ("", case.mode)
        }
        if case.architecture in in_plain:
            return True
        tried = self._tried[case.suite]
        peers, in_kin = tried[_kin(case)], {other.architecture for other in shown if _kin(other) == _kin(case)}
        if peers and peers == in_kin:
            return True
        if len(peers) > 1:
            architectures = in_plain | in_kin
        else:
            peers, architectures = set().union(*tried.values()), {other.architecture for other in shown}
        tests_graphs = any(suite.name == case.suite and suite.tests_graphs for suite in SUITES)
        enough = min(_GRAPHS_FOR_A_SHARED_CAUSE, len(peers) // 2 + 1) if tests_graphs else 0
        return len(architectures) >= max(enough, 2)


def _is_alike(old: Item, new: Item) -> bool:
    """Values differ from one architecture to the next, and the way in which they go wrong does not."""
    if old.kind not in (None, new.kind):
        return False
    if is_failure(old) or is_failure(new) or (new.error is None and old.expected == new.expected):
        return bool(old.actual == new.actual)
    return (old.actual is None) == (new.actual is None)
