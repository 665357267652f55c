"""Read stored reports, and merge them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from gguf_conformance.reports import Report, Result, Verdict
from gguf_conformance.reports.reading import from_dict

from ..container.text_file import read_text
from ..errors import ConformanceError
from .gaps import gaps_in
from .shards import absent_shards, judged_how, require_one_run
from .verdict import verdict_of


def read_report(path: Path) -> Report:
    try:
        return from_dict(json.loads(read_text(path)))
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{path} is not a report: {error}") from None


def merge_reports(files: Sequence[Path]) -> Report:
    parts = [read_report(file) for file in files]
    first, results = parts[0], dict[str, Result]()
    for file, part in zip(files, parts, strict=True):
        if part.target and first.target and part.target.device != first.target.device:
            raise ConformanceError(f"{file} was made with another --device than {files[0]}")
        if (part.command, part.target, part.scope) != (first.command, first.target, first.scope):
            raise ConformanceError(f"{file} is of another command, target or scope than {files[0]}")
        if (part.converter, part.plugins) != (first.converter, first.plugins):
            raise ConformanceError(f"{file} was made with other plugins or another converter than {files[0]}")
    require_one_run(list(zip(files, parts, strict=True)))
    for file, part in zip(files, parts, strict=True):
        for result in part.results:
            if results.setdefault(result.id, result) != result:
                raise ConformanceError(f"{file} and an earlier report disagree about {result.id}")

    merged, strict = tuple(results.values()), any(part.strict for part in parts)
    present = list(dict.fromkeys(name for part in parts for name in part.shards or ()))
    missing = [f"shard {name} is missing" for name in absent_shards(present)]
    gaps = [*missing, *_gaps(parts, present if missing else ())]
    # What was said of a shard is worked out again.
    notes = [note for part in parts for note in part.notes if not note.startswith("shard ")]
    baselines = [part.baseline for part in parts if part.baseline]
    selections = {part.selection and part.selection.digest for part in parts}
    return replace(
        first,
        verdict=verdict_of(first.command, merged, strict, has_gaps=bool(gaps) or any(map(_had_gaps, parts))),
        baseline=replace(baselines[0], defects=_in_order([each.defects for each in baselines])) if baselines else None,
        gate=first.gate if len({judged_how(part.gate) for part in parts}) == 1 else None,
        labels=_in_order([part.labels or {} for part in parts]) or None,
        selection=first.selection if len(selections) == 1 else None,
        strict=strict,
        shards=tuple(present) if missing else None,
        notes=tuple(dict.fromkeys([*notes, *gaps])),
        rules={name: rule for part in parts for name, rule in part.rules.items()},
        results=merged,
    )


def _gaps(parts: Sequence[Report], shards: Sequence[str]) -> Iterator[str]:
    """Those of each run: a whole report, or all the shards together."""
    sharded = [part for part in parts if part.shards]
    if selection := next((part.selection for part in sharded if part.selection), None):
        yield from gaps_in([result for part in sharded for result in part.results], selection, shards)
    for part in parts:
        if part.selection and not part.shards:
            yield from gaps_in(part.results, part.selection)


def _had_gaps(part: Report) -> bool:
    """A merge of different selections records none, so only its verdict tells."""
    by_results = verdict_of(part.command, part.results, part.strict)
    return not part.shards and (part.verdict, by_results) == (Verdict.INCOMPLETE, Verdict.PASS)


def _in_order(parts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each part has some of one ranked list. The result keeps the order of every part."""
    reasons = {name: reason for part in parts for name, reason in part.items()}
    graph = TopologicalSorter[str](dict.fromkeys(reasons, ()))
    for part in parts:
        for earlier, later in pairwise(part):
            graph.add(later, earlier)
    try:
        return {name: reasons[name] for name in graph.static_order()}
    except CycleError:
        # The parts were judged by lists that rank them differently.
        return reasons
