"""Read baselines. docs/baselines.md describes the format."""

import codecs
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gguf_conformance.fixtures import FOLDER
from gguf_conformance.reports import TargetInfo

from ..errors import ConformanceError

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
    return read_baseline(path, path.name) if path.exists() else None


def read_baseline(path: Path, name: str | None = None) -> Baseline:
    try:
        document = tomllib.loads(_decode(path.read_bytes()))
        return Baseline(name or str(path), _defects(document))
    except (ValueError, RecursionError) as error:
        raise ConformanceError(f"{path} is not a valid baseline: {error}") from None


def _decode(data: bytes) -> str:
    """UTF-8, or the UTF-16 that Windows PowerShell writes."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"line {data.count(10, 0, error.start) + 1} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _defects(document: dict[str, Any]) -> tuple[Defect, ...]:
    if document.get("version") != FORMAT_VERSION:
        found = f"has version {document['version']!r}" if "version" in document else "has no version"
        raise ValueError(f"it {found}; this release reads `version = {FORMAT_VERSION}`")
    _allow_only(document, ("version", "defect"), "the top level")
    defects = tuple(
        _defect(table, number) for number, table in enumerate(_tables(document, "defect", "the top level"), 1)
    )
    ids = [defect.id for defect in defects]
    if repeated := {each for each in ids if ids.count(each) > 1}:
        raise ValueError(f"defect '{min(repeated)}' is listed twice")
    return defects


def _defect(table: dict[str, Any], number: int) -> Defect:
    where = f"defect '{_text(table, 'id', f'defect {number}')}'"
    _allow_only(table, ("id", "reason", "cpu_dependent", "match"), where)
    if not isinstance(cpu_dependent := table.get("cpu_dependent", False), bool):
        raise ValueError(f"{where}: cpu_dependent must be true or false")
    if not (matches := tuple(_match(each, where) for each in _tables(table, "match", where))):
        raise ValueError(f"{where} needs at least one [[defect.match]]")
    return Defect(table["id"], " ".join(_text(table, "reason", where).split()), matches, cpu_dependent)


def _match(table: dict[str, Any], where: str) -> Match:
    subjects: dict[str, tuple[str, ...]] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            # TOML reads an unquoted rule id, such as diff.metadata, as a nested table.
            subjects |= {f"{name}.{rest}": _globs(value, rest, where) for rest in value}
        elif name != "cases":
            subjects[name] = _globs(table, name, where)
    if not subjects:
        raise ValueError(
            f'{where}: a match needs a rule with its subjects, as in "diff.metadata" = ["general.license"]'
        )
    return Match(_globs(table, "cases", where), subjects)


def _allow_only(table: dict[str, Any], allowed: tuple[str, ...], where: str) -> None:
    if unknown := [name for name in table if name not in allowed]:
        raise ValueError(f"{where} has an unknown field '{unknown[0]}'; it takes {', '.join(allowed)}")


def _tables(table: dict[str, Any], name: str, where: str) -> list[dict[str, Any]]:
    tables = table.get(name, [])
    if not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise ValueError(f"{where}: '{name}' must be an array of tables, written in double brackets")
    return tables


def _text(table: dict[str, Any], name: str, where: str) -> str:
    if not isinstance(value := table.get(name), str) or not value.strip():
        raise ValueError(f"{where} needs a text '{name}'")
    return value


def _globs(table: dict[str, Any], name: str, where: str) -> tuple[str, ...]:
    value = table.get(name)
    globs = [value] if isinstance(value, str) else value
    if not isinstance(globs, list) or not globs or not all(isinstance(each, str) and each for each in globs):
        raise ValueError(f"{where}: '{name}' must be a list of one or more globs")
    return tuple(globs)
