"""Tell which models are quantizations of one another.

A fine-tune has its base's shapes and often its `general.name`, and a merged LoRA also has its norms. So no one sign is
enough, and where the signs disagree, the models are taken to be different.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from .rung import Rung

T = TypeVar("T")

_SUFFIX = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$")
# With the marks that publishers put before it, for a recipe of their own or an importance matrix.
_LABEL = re.compile(
    r"(?<![a-z0-9])((ud|i1|imat|imatrix)[-_.])*"
    r"(b?fp?(16|32)|[it]?q\d(_[a-z0-9]{1,3})*|(mx|nv)fp4(_moe)?|f8_e4m3)(?![a-z0-9])"
)
# What converters call any model.
_GENERIC_STEMS = ("", "model", "ggml-model", "unsloth")


def ladders_among(rungs: Iterable[Rung]) -> Iterator[list[Rung]]:
    """Each has two members or more."""
    for alike in _grouped(rungs, lambda rung: (_folder(rung), rung.shapes)):
        for same_weights in _told_apart(alike, lambda rung: rung.weights):
            by_file_name = _grouped(same_weights, lambda rung: _stem(rung.path.name))
            parts = [part for same_stem in by_file_name for part in _by_stated_name(same_stem)]
            for named_alike in _grouped(parts, lambda part: frozenset(rung.name for rung in part)):
                together = [rung for part in named_alike for rung in part]
                ladders = [together] if _are_one_despite_file_names(together) else named_alike
                yield from (ladder for ladder in ladders if len(ladder) > 1)


def _by_stated_name(same_stem: list[Rung]) -> list[list[Rung]]:
    """Another conversion may call the model otherwise. Its file name and its weights together outweigh that."""
    is_proven = _stem(same_stem[0].path.name) not in _GENERIC_STEMS and all(rung.weights for rung in same_stem)
    return [same_stem] if is_proven else _told_apart(same_stem, lambda rung: rung.name)


def _are_one_despite_file_names(rungs: list[Rung]) -> bool:
    """Two files of one quantization are there because they differ in something else."""
    if len({rung.quantization for rung in rungs}) < len(rungs):
        return False
    labelled = {_stem(rung.path.name) for rung in rungs if _LABEL.search(rung.path.name.lower())}
    is_named = all(rung.name for rung in rungs)
    if len(labelled - set(_GENERIC_STEMS)) > 1:
        return is_named and all(rung.weights for rung in rungs)
    return is_named or all(rung.weights for rung in rungs)


def _stem(file_name: str) -> str:
    """The model's name: what comes before the quantization's label, or else after it."""
    name = _SUFFIX.sub("", file_name.lower())
    if label := _LABEL.search(name):
        name = name[: label.start()] or name[label.end() :]
    return re.sub(r"[-_. ]+", "-", name).strip("-")


def _folder(rung: Rung) -> str:
    """The shards of a large quantization are often in a folder of their own, named for it."""
    folder = os.path.dirname(os.path.abspath(rung.path) if isinstance(rung.path, Path) else str(rung.path))
    parent, name = os.path.split(folder)
    return parent if _LABEL.search(name.lower()) and _stem(name) in ("", _stem(rung.path.name)) else folder


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _told_apart(rungs: list[Rung], sign: Callable[[Rung], str | None]) -> list[list[Rung]]:
    """Those that lack the sign stay with the others, if the others agree."""
    return _grouped(rungs, sign) if len(set(map(sign, rungs)) - {None}) > 1 else [rungs]
