"""A model: one file, or a set of shards read as one."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .errors import FormatError
from .reader import GgufFile, TensorInfo, read_file
from .values import Value

SPLIT_NO = "split.no"
SPLIT_COUNT = "split.count"
SPLIT_TENSOR_COUNT = "split.tensors.count"
SPLIT_KEYS = (SPLIT_NO, SPLIT_COUNT, SPLIT_TENSOR_COUNT)

_SHARD_NAME = re.compile(r"(?P<prefix>.+)-(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.I)


@dataclass(frozen=True)
class Model:
    """`paths` are the files that should exist, in order; `files` are those that do."""

    paths: tuple[Path, ...]
    files: tuple[GgufFile, ...]

    @property
    def path(self) -> Path:
        """The file to give to a loader."""
        return self.paths[0]

    @property
    def missing(self) -> list[Path]:
        found = {file.path for file in self.files}
        return [path for path in self.paths if path not in found]

    @property
    def metadata(self) -> dict[str, Value]:
        """The first shard's keys; loaders read no others."""
        return self.files[0].metadata

    @cached_property
    def tensors(self) -> dict[str, TensorInfo]:
        return {tensor.name: tensor for file in self.files for tensor in file.tensors}

    @property
    def parameter_count(self) -> int:
        return sum(tensor.element_count for tensor in self.tensors.values())

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def declared_shard_count(file: GgufFile) -> int:
    """`split.count`, which a merged file holds as 0."""
    value = file.metadata.get(SPLIT_COUNT)
    return max(value.data, 1) if value and isinstance(value.data, int) else 1


def open_model(path: Path) -> Model:
    """Read the model that a file, or any one of its shards, belongs to."""
    given = read_file(path)
    name = _SHARD_NAME.fullmatch(path.name)
    if not name or declared_shard_count(given) == 1 or not 1 <= int(name["number"]) <= int(name["count"]):
        return Model((path,), (given,))
    paths = tuple(
        path.with_name(f"{name['prefix']}-{number:05d}-of-{name['count']}{name['suffix']}")
        for number in range(1, int(name["count"]) + 1)
    )
    return Model(paths, tuple(given if shard == path else _read_shard(shard) for shard in paths if shard.exists()))


def _read_shard(path: Path) -> GgufFile:
    try:
        return read_file(path)
    except FormatError as error:
        subject = f"{path.name}: {error.subject}"
        raise FormatError(error.fault, error.message, subject, error.expected, error.actual) from None
