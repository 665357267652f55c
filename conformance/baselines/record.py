"""Write a baseline that lists everything that a run found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import tomli_w

from gguf_conformance.reports import CaseId, Result, Severity
from gguf_conformance.reports.acceptance import BASELINE_VERSION
from gguf_conformance.reports.display import printable
from gguf_conformance.reports.symptoms import Symptom, literal

from ..container.atomic import is_stream
from ..errors import ConformanceError
from ..globs import matches
from .baseline_file import Baseline, Defect, Match, read_baseline


def require_replaceable(path: Path, ids: Sequence[str]) -> None:
    """A narrower run must not wipe out what a wider one recorded, nor a slip some other file."""
    existing = read_baseline(path) if path.exists() and not is_stream(path) and path.stat().st_size else None
    for defect in existing.defects if existing else ():
        for case in (case for match in defect.matches for case in match.cases):
            if not any(matches(each, [case]) for each in ids):
                raise ConformanceError(
                    f"{path} lists {case}, which this run leaves out; run it all, or name another file"
                )


def record(results: Sequence[Result], earlier: Baseline | None, shipped: Baseline | None) -> str:
    """Findings that `earlier` knows keep their defect, and labelled ones take theirs. The rest are grouped by rule.

    What an earlier report excuses is left out.
    """
    own = {defect.id: defect for defect in earlier.defects} if earlier else {}
    labels = {defect.id: replace(defect, matches=()) for defect in shipped.defects} if shipped else {}
    defects = own | {name: defect for name, defect in labels.items() if name not in own}
    cases: dict[str, dict[tuple[str, tuple[Symptom, ...]], list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for finding in result.findings:
            is_excused = finding.defect and finding.defect not in own and not finding.uncovered
            if finding.severity is not Severity.INFO and not is_excused:
                name = finding.defect if finding.defect in own else finding.label or finding.rule
                defects.setdefault(name, Defect(name, f"Not yet explained. {result.id}: {finding.message}", ()))
                cases[name][finding.rule, tuple(dict.fromkeys(map(Symptom.of, finding.items)))].append(result.id)
    group_sizes = Counter(_group(result.id) for result in results)
    tables = []
    for name, defect in defects.items():
        found = [Match(_globs(ids, group_sizes), {rule: symptoms}) for (rule, symptoms), ids in cases[name].items()]
        # What this processor does not show is kept for those that do.
        if kept := found or (defect.matches if defect.cpu_dependent else ()):
            flags = {"cpu_dependent": True} if defect.cpu_dependent else {}
            tables.append({"id": name, "reason": printable(defect.reason), **flags, "match": list(map(_table, kept))})
    return tomli_w.dumps({"version": BASELINE_VERSION, "defect": tables})


def _table(match: Match) -> dict[str, object]:
    symptoms = {rule: [each.to_toml() for each in some] for rule, some in match.symptoms.items()}
    return {"cases": match.cases, **({"except": match.but} if match.but else {}), **symptoms}


def _group(result_id: str) -> str:
    return str(CaseId.parse(result_id)._replace(variant="", mode=""))


def _globs(ids: Iterable[str], group_sizes: Counter[str]) -> tuple[str, ...]:
    """One glob where a suite's every case of an architecture is affected, and otherwise each id."""
    groups = defaultdict(list)
    for each in dict.fromkeys(ids):
        groups[_group(each)].append(literal(each))
    return tuple(
        case
        for name, members in groups.items()
        for case in ([f"{literal(name)}/*"] if 1 < len(members) == group_sizes[name] else members)
    )
