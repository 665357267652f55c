"""The baseline entry with which a user accepts what made a gate fail."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

import tomli_w

from .case_id import CaseId
from .display import WIDTH
from .model import Report, Severity, State
from .symptoms import Symptom, literal

BASELINE_VERSION = 1
# With more symptoms than this under one rule, the entry leaves out block numbers and values.
_MOST_EXACT = 6


def accepting_entry(report: Report) -> str:
    """TOML, which is a whole file if the run had no baseline file. Empty for a run that is no gate, or passes."""
    gate = report.gate
    if gate is None or not (gate.baseline_file or gate.against):
        return ""
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    symptoms: dict[str, list[tuple[str, Symptom]]] = defaultdict(list)
    for result in report.results:
        for finding in result.failing(report.strict):
            if finding.state is not State.FIXED and finding.severity is not Severity.INFO:
                architecture = CaseId.parse(result.id).architecture
                cases[finding.rule][result.id] = None
                symptoms[finding.rule] += ((architecture, Symptom.of(item)) for item in finding.items)
    if not cases:
        return ""
    every_id = [result.id for result in report.results]
    by_globs: dict[tuple[str, ...], dict[str, object]] = defaultdict(dict)
    for rule, ids in cases.items():
        by_globs[_wide_globs(ids, every_id)][rule] = [each.to_toml() for each in _summarized(symptoms[rule])]
    matches = [{"cases": globs, **rules} for globs, rules in by_globs.items()]
    name = f"intended-{hashlib.sha256(repr(matches).encode()).hexdigest()[:6]}"
    defect = {"id": name, "reason": "Say here why this is intended.", "match": matches}
    text = tomli_w.dumps({**({} if gate.baseline_file else {"version": BASELINE_VERSION}), "defect": [defect]})
    return re.sub(r"(?m)^(\S+ = )\[\n((?:    .*,\n)+)\]", _on_one_line, text).replace("\n\n", "\n")


def _on_one_line(array: re.Match[str]) -> str:
    """tomli_w gives each item a line, and the entry has to share a screen with the failures."""
    line = f"{array[1]}[{' '.join(map(str.strip, array[2].splitlines())).removesuffix(',')}]"
    return line if len(line) <= WIDTH else array[0]


def _wide_globs(ids: Collection[str], every_id: Collection[str]) -> tuple[str, ...]:
    """A whole suite or architecture stands for its cases if most of them are affected."""

    def groups(case: str) -> tuple[str, str]:
        parts = CaseId.parse(case)
        return parts.suite, f"{parts.suite}/{parts.architecture}"

    sizes, hit = (Counter(group for case in cases for group in groups(case)) for cases in (every_id, ids))
    architectures = Counter(group.partition("/")[0] for group in hit if "/" in group)

    def glob_for(case: str) -> str:
        suite, architecture = groups(case)
        for group in (suite, architecture) if architectures[suite] > _MOST_EXACT else (architecture,):
            if hit[group] > max(sizes[group] / 2, 1):
                return f"{literal(group)}/*"
        return literal(case)

    return tuple(dict.fromkeys(map(glob_for, ids)))


def _summarized(found: list[tuple[str, Symptom]]) -> list[Symptom]:
    """`found` has the architecture of each."""
    symptoms = _merged([each for _, each in found])
    if len(symptoms) > _MOST_EXACT or len({name for name, _ in found}) > 2:
        symptoms = _merged([replace(each, subject=_general(each.subject, name)) for name, each in found])
    if len(symptoms) > _MOST_EXACT:
        symptoms = _merged([replace(each, expected=None, actual=None) if each.expected else each for each in symptoms])
    return symptoms


def _general(subject: str, architecture: str) -> str:
    subject = re.sub(rf"^{re.escape(architecture)}\.", "*.", subject)
    return re.sub(r"(?<=\.)\d+(?=\.)", "*", subject)


def _merged(symptoms: list[Symptom]) -> list[Symptom]:
    """Each once, with the widest of its bounds."""
    widest = sorted(symptoms, key=lambda each: each.at_most or 0.0)
    return list({replace(each, at_most=None): each for each in widest}.values())
