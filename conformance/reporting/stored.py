"""Read stored reports, and merge them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gguf_conformance.reports import Report, Result, Verdict
from gguf_conformance.reports.reading import from_dict

from ..container.text_file import read_text
from ..errors import ConformanceError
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
        for result in part.results:
            if results.setdefault(result.id, result) != result:
                raise ConformanceError(f"{file} and an earlier report disagree about {result.id}")

    merged, strict, absent = tuple(results.values()), any(part.strict for part in parts), _absent_shards(parts)
    verdict = verdict_of(first.command, merged, strict)
    defects = {name: reason for part in parts if part.baseline for name, reason in part.baseline.defects.items()}
    notes = [note for part in parts for note in part.notes] + [f"shard {name} is missing" for name in absent]
    return replace(
        first,
        verdict=Verdict.INCOMPLETE if absent and verdict is Verdict.PASS else verdict,
        baseline=next((replace(part.baseline, defects=defects) for part in parts if part.baseline), None),
        strict=strict,
        shards=tuple(name for part in parts for name in part.shards or ()) if absent else None,
        notes=tuple(note for note in dict.fromkeys(notes) if _still_holds(note, absent)),
        rules={name: rule for part in parts for name, rule in part.rules.items()},
        results=merged,
    )


def _absent_shards(parts: list[Report]) -> list[str]:
    """A job of a CI matrix that died must not look like one that passed."""
    present = {name for part in parts for name in part.shards or ()}
    counts = {parse_shard(name)[1] for name in present}
    return [name for count in counts for number in range(1, count + 1) if (name := f"{number}/{count}") not in present]


def _still_holds(note: str, absent: list[str]) -> bool:
    return not note.startswith("shard ") or note.split()[1] in absent


def parse_shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count) <= 1000):
        raise ConformanceError(f"'{text}' is not a shard; write K/N, with K from 1 to N")
    return int(number), int(count)
