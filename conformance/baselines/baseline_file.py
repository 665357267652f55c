"""Read baselines. docs/baselines.md describes the format."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports import TargetInfo

from ..errors import ConformanceError
from ..toml_file import allow_only, globs, read_toml, tables, text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Match:
    """Known findings: those of these rules about these subjects, in these cases. Cases and subjects are globs."""

    cases: tuple[str, ...]
    subjects: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Defect:
    id: str
    reason: str
    matches: tuple[Match, ...]
    # It shows on some processors only, so its absence is no news.
    cpu_dependent: bool = False


@dataclass(frozen=True)
class Baseline:
    name: str
    defects: tuple[Defect, ...]


def shipped_baseline(target: TargetInfo) -> Baseline | None:
    """The baseline for exactly this version of the target, if there is one."""
    path = FOLDER / f"{target.name}-{target.version}.toml"
    return read_baseline(path, path.name) if path in set(FOLDER.iterdir()) else None


def read_baseline(path: Path, name: str | None = None) -> Baseline:
    try:
        return Baseline(name or str(path), _defects(read_toml(path)))
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{path} is not a valid baseline: {error}") from None


def _defects(document: dict[str, Any]) -> tuple[Defect, ...]:
    if document.get("version") != FORMAT_VERSION:
        found = f"has version {document['version']!r}" if "version" in document else "has no version"
        raise ValueError(f"it {found}; this release reads `version = {FORMAT_VERSION}`")
    allow_only(document, ("version", "defect"), "the top level")
    defects = tuple(
        _defect(table, number) for number, table in enumerate(tables(document, "defect", "the top level"), 1)
    )
    if repeated := [name for name, count in Counter(defect.id for defect in defects).items() if count > 1]:
        raise ValueError(f"defect '{min(repeated)}' is listed twice")
    return defects


def _defect(table: dict[str, Any], number: int) -> Defect:
    where = f"defect '{text(table, 'id', f'defect {number}')}'"
    allow_only(table, ("id", "reason", "cpu_dependent", "match"), where)
    if not isinstance(cpu_dependent := table.get("cpu_dependent", False), bool):
        raise ValueError(f"{where}: cpu_dependent must be true or false")
    if not (matches := tuple(_match(each, where) for each in tables(table, "match", where))):
        raise ValueError(f"{where} needs at least one [[defect.match]]")
    return Defect(table["id"], " ".join(text(table, "reason", where).split()), matches, cpu_dependent)


def _match(table: dict[str, Any], where: str) -> Match:
    subjects: dict[str, tuple[str, ...]] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            # TOML reads an unquoted rule id, such as diff.metadata, as a nested table.
            subjects |= {f"{name}.{rest}": globs(value, rest, where) for rest in value}
        elif name != "cases":
            subjects[name] = globs(table, name, where)
    if not subjects:
        raise ValueError(
            f'{where}: a match needs a rule with its subjects, as in "diff.metadata" = ["general.license"]'
        )
    return Match(globs(table, "cases", where), subjects)
