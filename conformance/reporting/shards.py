"""Hold the shards of a run together: they divide the same cases, are judged alike, and none is missing."""

from collections.abc import Sequence
from pathlib import Path

from gguf_conformance.reports import GateInfo, Report, SelectionInfo
from gguf_conformance.reports.model import NO_BASELINE

from ..errors import ConformanceError

_OPTIONS = {"suites": "--suite", "architectures": "--arch", "cases": "--case", "models": "--model", "quick": "--quick"}


def parse_shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count) <= 1000):
        raise ConformanceError(f"'{text}' is not a shard; write K/N, with K from 1 to N")
    return int(number), int(count)


def absent_shards(present: Sequence[str]) -> list[str]:
    """A job of a CI matrix that died must not look like one that passed."""
    counts = {parse_shard(name)[1] for name in present}
    return [name for count in counts for number in range(1, count + 1) if (name := f"{number}/{count}") not in present]


def require_one_run(parts: Sequence[tuple[Path, Report]]) -> None:
    """Shards of different runs would leave cases out, though every number were there."""
    named = [(file, name) for file, part in parts for name in part.shards or ()]
    for file, name in named[1:]:
        if parse_shard(name)[1] != parse_shard(named[0][1])[1]:
            raise ConformanceError(
                f"{file} is shard {name} and {named[0][0]} is shard {named[0][1]}; give each the same N in --shard K/N"
            )
    # A report from before selections were recorded says neither what it ran nor how it was judged.
    described = [
        (file, part.selection, judged_how(part.gate)) for file, part in parts if part.shards and part.selection
    ]
    for file, selection, how in described[1:]:
        first_file, first_selection, first_how = described[0]
        if selection.digest != first_selection.digest:
            raise ConformanceError(
                f"{file} and {first_file} are shards of different selections: {_cause(selection, first_selection)}"
            )
        if how != first_how:
            raise ConformanceError(f"{file} was judged with {how}, and {first_file} with {first_how}")


def judged_how(gate: GateInfo | None) -> str:
    """Without the paths: each machine may have its own, and each shard its own part of the base."""
    if gate is None:
        return "neither --against nor --baseline"
    baseline = "--baseline FILE" if gate.baseline_file else None
    return " and ".join(filter(None, (gate.against and "--against", baseline))) or f"--baseline {NO_BASELINE}"


def _cause(one: SelectionInfo, other: SelectionInfo) -> str:
    for field, option in _OPTIONS.items():
        if (ours := getattr(one, field)) != (theirs := getattr(other, field)):
            return f"{_spelled(option, ours)} and {_spelled(option, theirs)}"
    return "the same arguments gave other cases, as another version of this tool or other model files would"


def _spelled(option: str, value: tuple[str, ...] | bool) -> str:
    if not value:
        return f"no {option}"
    return " ".join(f"{option} {each}" for each in value) if isinstance(value, tuple) else option
