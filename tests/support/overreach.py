"""Where a baseline would excuse more than a run shows."""

from dataclasses import replace
from functools import cache

from gguf_conformance.architectures.registry import architectures
from gguf_conformance.baselines.marking import Entries, describing
from gguf_conformance.baselines.steps import sighting_of, sightings
from gguf_conformance.globs import matches
from gguf_conformance.reports import CaseId, Item, Severity
from gguf_conformance.reports.symptoms import is_failure
from gguf_conformance.suites.feeding.modes import tiny_modes

# Their subjects, such as `logits` or `reload`, are there in every case, whatever is wrong.
_UNSPECIFIC = ("*.failed", "*.run", "*.save", "*.reload", "*.outputs", "*.runtime-hparam", "adapter.stacked")
# Their subjects say all that there is to say.
_SPECIFIC = ("*-lost", "*.*skipped", "target.unsupported", "forward.*departure", "forward.ignored")

_modes = cache(lambda name: tiny_modes(architectures()[name]))


def sound_cases_covered(baseline, results):
    """Each defect and rule with a case that is covered, gets that far, and is sound."""
    for defect in (each for each in baseline.defects if not each.cpu_dependent):
        for match in defect.matches:
            for rule in (name for name in match.symptoms if matches(name, _UNSPECIFIC)):
                subjects = [each.subject for each in match.symptoms[rule]]
                for result in (each for each in results if each.is_judged and match.covers(each.id)):
                    shows = any(each.rule == rule and matches(each.subject, subjects) for each in sightings(result))
                    if not shows and _reaches(result, rule, subjects):
                        yield defect.id, rule, result.id


def _reaches(result, rule, subjects):
    case = CaseId.parse(result.id)
    if case.suite == "decode":
        checks = _modes(case.architecture)[case.variant][case.mode]
        subjects = [check.name for check in checks if matches(check.name, subjects)]
    stops = [each for each in sightings(result) if each.is_stop]
    possible = (sighting_of(result, rule, Severity.ERROR, Item(subject=subject)) for subject in subjects)
    return any(not any(stop.keeps_from(each) for stop in stops) for each in possible)


def other_faults_excused(baseline, results):
    """Each known item that would still be known if it went wrong in another way."""
    entries = Entries(baseline)
    for result in results:
        for finding in (each for each in result.findings if each.defect and not matches(each.rule, _SPECIFIC)):
            listed = entries.of_case(finding.rule, result.id)
            yield from ((result.id, item.subject) for item in finding.items if describing(listed, _otherwise(item)))


def _otherwise(item):
    if item.error is not None:
        return replace(item, error=float("inf"))
    if is_failure(item):
        return replace(item, actual="timeout", kind=None)
    return replace(item, actual="something else", kind=item.kind and "shape and data")
