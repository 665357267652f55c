"""Read baselines. docs/baselines.md describes the format."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports import TargetInfo
from gguf_conformance.reports.acceptance import BASELINE_VERSION
from gguf_conformance.reports.symptoms import Symptom, value_text

from ..errors import ConformanceError
from ..globs import matches
from ..toml_file import allow_only, globs, read_toml, tables, text


@dataclass(frozen=True)
class Match:
    """Known findings: those of these rules with these symptoms, in the cases under these globs."""

    cases: tuple[str, ...]
    symptoms: Mapping[str, tuple[Symptom, ...]]
    # Globs over the cases that are left out.
    but: tuple[str, ...] = ()

    def covers(self, case: str) -> bool:
        return matches(case, self.cases) and not (self.but and matches(case, self.but))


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


@cache
def shipped_baseline(target: TargetInfo) -> Baseline | None:
    """The baseline for exactly this version of the target, if there is one."""
    path = FOLDER / f"{target.name}-{target.version}.toml"
    return read_baseline(path, path.name) if path in set(FOLDER.iterdir()) else None


def read_baseline(path: Path, name: str | None = None) -> Baseline:
    try:
        return Baseline(name or str(path), _defects(read_toml(path)))
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{path} is not a valid baseline: {error}") from None


def parse_baseline(toml: str, name: str) -> Baseline:
    """One that was just recorded, and may have gone where it cannot be read back."""
    return Baseline(name, _defects(tomllib.loads(toml)))


def _defects(document: dict[str, Any]) -> tuple[Defect, ...]:
    if document.get("version") != BASELINE_VERSION:
        found = f"has version {document['version']!r}" if "version" in document else "has no version"
        raise ValueError(f"it {found}; this release reads `version = {BASELINE_VERSION}`")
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
    if not (found := tuple(_match(each, where) for each in tables(table, "match", where))):
        raise ValueError(f"{where} needs at least one [[defect.match]]")
    return Defect(table["id"], " ".join(text(table, "reason", where).split()), found, cpu_dependent)


def _match(table: dict[str, Any], where: str) -> Match:
    symptoms: dict[str, tuple[Symptom, ...]] = {}
    for name, value in table.items():
        if isinstance(value, dict) and "." not in name:
            # TOML reads an unquoted rule id, such as diff.metadata, as a nested table.
            symptoms |= {f"{name}.{rest}": _symptoms(value, rest, where) for rest in value}
        elif name not in ("cases", "except"):
            symptoms[name] = _symptoms(table, name, where)
    if not symptoms:
        raise ValueError(
            f'{where}: a match needs a rule with its subjects, as in "diff.metadata" = ["general.license"]'
        )
    return Match(globs(table, "cases", where), symptoms, globs(table, "except", where) if "except" in table else ())


def _symptoms(table: dict[str, Any], rule: str, where: str) -> tuple[Symptom, ...]:
    """Each is a glob over subjects, or a table that narrows one."""
    listed = table[rule] if isinstance(table[rule], list) and table[rule] else [table[rule]]
    found: list[Symptom] = []
    for each in listed:
        if isinstance(each, dict):
            found += _narrowed(each, f"{where}: a subject of '{rule}'")
        else:
            found += map(Symptom, globs({rule: each}, rule, where))
    return tuple(found)


def _narrowed(table: dict[str, Any], where: str) -> list[Symptom]:
    allow_only(table, ("subject", "kind", "expected", "actual", "at_most"), where)
    kind = text(table, "kind", where) if "kind" in table else None
    expected, actual = (value_text(table[name]) if name in table else None for name in ("expected", "actual"))
    at_most = table.get("at_most")
    if at_most is not None and not (type(at_most) in (int, float) and at_most >= 0):
        raise ValueError(f"{where}: at_most must be a number, and not negative")
    return [Symptom(subject, kind, expected, actual, at_most) for subject in globs(table, "subject", where)]
