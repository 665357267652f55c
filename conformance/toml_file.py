"""Read the small files that people write by hand. Anything amiss raises `ValueError` with the place and the cause."""

import tomllib
from pathlib import Path
from typing import Any

from .container.text_file import read_text


def read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(read_text(path))


def allow_only(table: dict[str, Any], allowed: tuple[str, ...], where: str) -> None:
    if unknown := [name for name in table if name not in allowed]:
        raise ValueError(f"{where} has an unknown field '{unknown[0]}'; it takes {', '.join(allowed)}")


def tables(table: dict[str, Any], name: str, where: str) -> list[dict[str, Any]]:
    found = table.get(name, [])
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise ValueError(f"{where}: '{name}' must be an array of tables, written in double brackets")
    return found


def text(table: dict[str, Any], name: str, where: str) -> str:
    if not isinstance(value := table.get(name), str) or not value.strip():
        raise ValueError(f"{where} needs a text '{name}'")
    return value


def globs(table: dict[str, Any], name: str, where: str) -> tuple[str, ...]:
    value = table.get(name)
    found = [value] if isinstance(value, str) else value
    if not isinstance(found, list) or not found or not all(isinstance(each, str) and each for each in found):
        raise ValueError(f"{where}: '{name}' must be a list of one or more globs")
    return tuple(found)
