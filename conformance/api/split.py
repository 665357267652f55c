"""Split a model as llama-gguf-split does."""

import os
import re
from collections.abc import Callable
from decimal import Decimal

from gguf_conformance.reports import Report
from gguf_conformance.reports.display import plural

from ..errors import ConformanceError
from ..inputs import PathLike
from ..outputs import named_place
from ..reference.shards import group_tensors, shard_names, write_shards
from ..rewriting.files import destinations, files_of, report_of, source_model

_UNITS = {"K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


def split(
    source: PathLike,
    prefix: PathLike,
    *,
    max_tensors: int | None = None,
    max_size: int | str | None = None,
    no_tensor_first_split: bool = False,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write `PREFIX-00001-of-0000N.gguf` and the rest, with a result for each. A size is bytes, or text like `2G`."""
    if (max_tensors is None) == (max_size is None):
        raise ConformanceError("give one of --max-tensors and --max-size")
    size = _bytes(max_size) if isinstance(max_size, str) else max_size
    if any(limit is not None and limit < 1 for limit in (max_tensors, size)):
        raise ConformanceError("a shard's limit must be above 0")
    if os.path.basename(prefix) in ("", ".", "..", "~"):
        raise ConformanceError(f"the prefix '{os.fspath(prefix)}' is a folder; add the start of the shards' names")
    start = named_place(prefix, "shards")
    with source_model(source) as model:
        groups = group_tensors(model, max_tensors=max_tensors, max_size=size, metadata_first=no_tensor_first_split)
        destinations(shard_names(start, len(groups)), files_of(model), force)
        paths = write_shards(model, groups, start, progress, replace=force)
    large = [tensor.name for tensor in model.tensors.values() if size and (tensor.byte_count or 0) > size]
    notes = [f"the limit is exceeded by {plural(len(large), 'tensor')}, {large[0]} first"] if large else []
    return report_of("split", paths, notes)


def _bytes(text: str) -> int:
    size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?([KMGT])B?", text.upper())
    if not size:
        raise ConformanceError(f"'{text}' is not a size; write it like 500M or 2G, in powers of 1000")
    return int(Decimal(size[1]) * _UNITS[size[2]])
