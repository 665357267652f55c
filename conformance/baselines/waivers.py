"""Findings that the user has chosen to accept: `--ignore`, and waivers in pyproject.toml."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gguf_conformance.reports.symptoms import Symptom

from ..catalogue import all_rules
from ..errors import ConformanceError
from ..globs import matches
from ..toml_file import allow_only, globs, read_toml, tables, text
from .baseline_file import Baseline, Defect, Match

_TOOL = "gguf-conformance"


def find_waivers(ignore: Iterable[str], config: Path | None) -> Baseline:
    """Without `config`, the nearest pyproject.toml from the working folder upwards is read."""
    defects = [_waiver(f"--ignore {glob}", "ignored on the command line", glob) for glob in ignore]
    nearest = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if path := config or next((each for each in nearest if each.is_file()), None):
        try:
            # Another project's pyproject.toml is no business of ours unless it mentions us.
            if config or _TOOL.encode() in path.read_bytes().replace(b"\0", b""):
                defects += _listed(read_toml(path), path.name)
        except (ValueError, RecursionError) as error:
            raise ConformanceError(f"{path} has no valid waivers: {error}") from None
    return Baseline("waivers", tuple(defects))


def _listed(document: dict[str, Any], file_name: str) -> Iterator[Defect]:
    tools = document.get("tool", {})
    section = tools.get(_TOOL, {}) if isinstance(tools, dict) else None
    if not isinstance(section, dict):
        raise ValueError(f"[tool.{_TOOL}] must be a table")
    allow_only(section, ("waivers",), f"[tool.{_TOOL}]")
    for number, table in enumerate(tables(section, "waivers", f"[tool.{_TOOL}]"), 1):
        where = f"waiver {number}"
        allow_only(table, ("rule", "reason", "paths", "subjects"), where)
        narrowing = {name: globs(table, name, where) for name in ("paths", "subjects") if name in table}
        yield _waiver(f"{file_name} {where}", text(table, "reason", where), text(table, "rule", where), **narrowing)


def _waiver(
    name: str, reason: str, rule: str, paths: tuple[str, ...] = ("*",), subjects: tuple[str, ...] = ("*",)
) -> Defect:
    if not (rules := [rule_id for rule_id in all_rules() if matches(rule_id, [rule])]):
        raise ConformanceError(f"{name}: there is no rule '{rule}'; see `gguf-conformance list rules`")
    # A path glob matches the end of the path, however the file was named on the command line.
    cases = (*paths, *(f"*/{glob}" for glob in paths))
    return Defect(name, reason, (Match(cases, dict.fromkeys(rules, tuple(map(Symptom, subjects)))),))
