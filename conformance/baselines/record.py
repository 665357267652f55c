"""Write a baseline that lists everything that a run found."""

import glob
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import tomli_w

from gguf_conformance.reports import CaseId, Result, Severity
from gguf_conformance.reports.display import printable

from ..container.atomic import atomic_write
from ..errors import ConformanceError
from ..globs import matches
from ..suites.support import support_is_kept
from .baseline_file import FORMAT_VERSION, Baseline, Defect, Match, read_baseline


def require_replaceable(path: Path, ids: Sequence[str]) -> None:
    """A narrower run must not wipe out what a wider one recorded, nor a slip some other file."""
    existing = read_baseline(path) if path.exists() and path.stat().st_size else None
    for defect in existing.defects if existing else ():
        for case in (case for match in defect.matches for case in match.cases):
            if not any(matches(each, [case]) for each in ids):
                raise ConformanceError(
                    f"{path} lists {case}, which this run leaves out; run it all, or name another file"
                )


def record(path: Path, results: Sequence[Result], earlier: Baseline | None) -> None:
    """Findings that `earlier` knows keep their defect and its reason; the others are grouped by rule."""
    defects = {defect.id: defect for defect in earlier.defects} if earlier else {}
    cases: dict[str, dict[tuple[str, tuple[str, ...]], list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for finding in (*result.findings, *(() if earlier else support_is_kept(result))):
            if finding.severity is not Severity.INFO:
                name = finding.defect or finding.rule
                defects.setdefault(name, Defect(name, f"Not yet explained. {result.id}: {finding.message}", ()))
                subjects = tuple(dict.fromkeys(_literal(item.subject) for item in finding.items))
                cases[name][finding.rule, subjects].append(result.id)
    group_sizes = Counter(_group(result.id) for result in results)
    tables = []
    for name, defect in defects.items():
        found = [Match(_globs(ids, group_sizes), {rule: subjects}) for (rule, subjects), ids in cases[name].items()]
        # What this processor does not show is kept for those that do.
        if kept := (*defect.matches, *found) if defect.cpu_dependent and not found else found:
            match = [{"cases": each.cases, **each.subjects} for each in kept]
            flags = {"cpu_dependent": True} if defect.cpu_dependent else {}
            tables.append({"id": name, "reason": printable(defect.reason), **flags, "match": match})
    with atomic_write(path) as stream:
        tomli_w.dump({"version": FORMAT_VERSION, "defect": tables}, stream)


def _literal(text: str) -> str:
    """A glob for just this text. TOML cannot hold a byte that is not UTF-8."""
    return "".join("?" if "\ud800" <= char <= "\udfff" else char for char in glob.escape(text)) or "*"


def _group(result_id: str) -> str:
    return str(CaseId.parse(result_id)._replace(variant="", mode=""))


def _globs(ids: Iterable[str], group_sizes: Counter[str]) -> tuple[str, ...]:
    """One glob where a suite's every case of an architecture is affected, and otherwise each id."""
    groups = defaultdict(list)
    for each in dict.fromkeys(ids):
        groups[_group(each)].append(_literal(each))
    return tuple(
        case
        for name, members in groups.items()
        for case in ([f"{_literal(name)}/*"] if 1 < len(members) == group_sizes[name] else members)
    )
