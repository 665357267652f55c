"""Mark the findings that a baseline knows, item by item."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from gguf_conformance.reports import BaselineInfo, CaseId, Finding, Item, Result, Severity, State, Status
from gguf_conformance.reports.model import status_of
from gguf_conformance.reports.symptoms import Symptom, fitting

from ..catalogue import all_rules
from ..errors import ConformanceError
from ..globs import matches
from ..suites.support import support_is_kept
from ..suites.trial import model_runs
from .baseline_file import Baseline, Defect, Match


@dataclass(frozen=True, eq=False)
class Entry:
    defect: Defect
    match: Match
    rule: str
    symptom: Symptom


class Entries:
    """A baseline's symptoms, in its order."""

    def __init__(self, baseline: Baseline) -> None:
        self._by_rule: dict[str, list[list[Entry]]] = defaultdict(list)
        for defect in baseline.defects:
            for match in defect.matches:
                for rule, symptoms in match.symptoms.items():
                    self._by_rule[rule].append([Entry(defect, match, rule, each) for each in symptoms])

    def __iter__(self) -> Iterator[Entry]:
        return (entry for groups in self._by_rule.values() for group in groups for entry in group)

    def of_case(self, rule: str, case: str) -> list[Entry]:
        ids = [case, *_loadings(case)] if rule == model_runs.id else [case]
        groups = self._by_rule.get(rule, ())
        return [entry for group in groups if any(map(group[0].match.covers, ids)) for entry in group]

    def of_rule(self, rule: str) -> list[Entry]:
        return [entry for group in self._by_rule.get(rule, ()) for entry in group]


def _loadings(case: str) -> list[str]:
    """A model that is known not to run in suite `load` is known not to in the suites that start from it."""
    same = CaseId.parse(case)._replace(suite="load")
    return [str(same._replace(mode=mode)) for mode in (same.mode, "", "mtp-on")]


def describing(entries: Sequence[Entry], item: Item) -> list[Entry]:
    about = [entry for entry in entries if matches(item.subject, [entry.symptom.subject])]
    symptoms = fitting([entry.symptom for entry in about], item)
    return [entry for entry in about if entry.symptom in symptoms]


def parts_of(finding: Finding, name_of: Callable[[Item], str | None]) -> dict[str | None, Finding]:
    """For each name, the finding with just the items that get it."""
    groups = defaultdict(list)
    for item in finding.items:
        groups[name_of(item)].append(item)
    return {name: replace(finding, items=tuple(items)) for name, items in groups.items()}


def validate(baseline: Baseline) -> None:
    rules = all_rules()
    for entry in Entries(baseline):
        if entry.rule not in rules:
            raise ConformanceError(
                f"{baseline.name}: defect '{entry.defect.id}' names the rule '{entry.rule}', which does not exist; "
                "see `gguf-conformance list rules`"
            )


def with_support(result: Result) -> Result:
    """With a finding if the case is unsupported, for a run in which that has to be known."""
    return replace(result, findings=(*result.findings, *support_is_kept(result)))


def apply_baseline(
    baseline: Baseline, results: Sequence[Result], ran_all: Callable[[str], bool] | None = None
) -> list[Result]:
    """`ran_all` is given for results of our own cases, and says whether every case under a glob was run."""
    entries = Entries(baseline)
    used: set[Entry] = set()
    marked = []
    for result in results:
        findings = [
            part for each in result.findings for part in _split(each, entries.of_case(each.rule, result.id), used)
        ]
        status = status_of(findings) if result.is_judged else result.status
        marked.append(replace(result, status=status, findings=tuple(findings)))
    for entry in entries:
        if ran_all and entry not in used and not entry.defect.cpu_dependent and all(map(ran_all, entry.match.cases)):
            _mark_fixed(marked, entry)
    return marked


def baseline_info(baseline: Baseline, results: Sequence[Result]) -> BaselineInfo:
    used = {finding.defect for result in results for finding in result.findings}
    return BaselineInfo(
        name=baseline.name, defects={each.id: each.reason for each in baseline.defects if each.id in used}
    )


def _split(finding: Finding, entries: list[Entry], used: set[Entry]) -> list[Finding]:
    """A finding for the items of each defect, and one, as it was, for the rest."""
    if finding.state is State.FIXED or not entries:
        return [finding]

    def defect_of(item: Item) -> str | None:
        hits = describing(entries, item)
        used.update(hits)
        return hits[0].defect.id if hits else None

    return [
        replace(part, state=State.KNOWN, defect=defect, uncovered=None) if defect else part
        for defect, part in parts_of(finding, defect_of).items()
    ]


def _mark_fixed(results: list[Result], entry: Entry) -> None:
    covered = [index for index, result in enumerate(results) if entry.match.covers(result.id)]
    judged = [index for index in covered if results[index].is_judged]
    # A case that broke earlier, or in our own code, may never have reached the defect.
    if judged and all(results[index].status not in (Status.ERROR, Status.FAIL) for index in covered):
        message = f"the baseline lists this under '{entry.defect.id}', and it no longer happens; remove it"
        fixed = Finding(
            rule=entry.rule,
            severity=Severity.INFO,
            state=State.FIXED,
            message=message,
            items=(Item(subject=entry.symptom.subject),),
            defect=entry.defect.id,
        )
        results[judged[0]] = replace(results[judged[0]], findings=(*results[judged[0]].findings, fixed))
