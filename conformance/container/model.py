"""A model: one file, or a set of shards read as one."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from .errors import FormatError
from .reader import GgufFile, TensorInfo, read_file
from .remote import Location
from .values import Value

SPLIT_NO = "split.no"
SPLIT_COUNT = "split.count"
SPLIT_TENSOR_COUNT = "split.tensors.count"
SPLIT_KEYS = (SPLIT_NO, SPLIT_COUNT, SPLIT_TENSOR_COUNT)

# Below this, starting threads costs more than hashing.
_PARALLEL_BYTES = 32 << 20

_SHARD_NAME = re.compile(r"(?P<prefix>.+)-(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.I)


@dataclass(frozen=True)
class Model:
    """`paths` are the files that should exist, in order; `files` are those that do."""

    paths: tuple[Location, ...]
    files: tuple[GgufFile, ...]

    @property
    def path(self) -> Location:
        """The file to give to a loader."""
        return self.paths[0]

    @cached_property
    def missing(self) -> list[Location]:
        found = {file.path for file in self.files}
        return [path for path in self.paths if path not in found]

    @property
    def metadata(self) -> dict[str, Value]:
        """The first shard's keys; loaders read no others."""
        return self.files[0].metadata

    @cached_property
    def tensors(self) -> dict[str, TensorInfo]:
        return {tensor.name: tensor for file in self.files for tensor in file.tensors}

    @cached_property
    def tensor_hashes(self) -> dict[str, str]:
        """Each tensor's `sha256`, as it was when they were first asked for."""
        if self.size < _PARALLEL_BYTES:
            return {name: digest for file in self.files for name, digest in file.tensor_hashes().items()}
        with ThreadPoolExecutor() as pool:
            return dict(zip(self.tensors, pool.map(TensorInfo.sha256, self.tensors.values()), strict=True))

    @property
    def parameter_count(self) -> int:
        return sum(tensor.element_count for tensor in self.tensors.values())

    @property
    def is_quantized(self) -> bool:
        return any(tensor.type and tensor.type.is_quantized for tensor in self.tensors.values())

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def declared_shard_count(file: GgufFile) -> int:
    """`split.count`, which a merged file holds as 0."""
    value = file.metadata.get(SPLIT_COUNT)
    return max(value.data, 1) if value and isinstance(value.data, int) else 1


def _shard_name(path: Location) -> re.Match[str] | None:
    """None unless the name is that of one of several shards."""
    name = _SHARD_NAME.fullmatch(path.name)
    return name if name and int(name["count"]) > 1 and 1 <= int(name["number"]) <= int(name["count"]) else None


def _sibling(path: Location, name: re.Match[str], number: int) -> Location:
    return path.with_name(f"{name['prefix']}-{number:05d}-of-{name['count']}{name['suffix']}")


def shard_paths(path: Location) -> tuple[Location, ...]:
    """The set that a file belongs to, going by its name alone."""
    name = _shard_name(path)
    return tuple(_sibling(path, name, number) for number in range(1, int(name["count"]) + 1)) if name else (path,)


def first_shard(path: Location) -> Location:
    """The first of `shard_paths`, at a cost that does not grow with the set."""
    name = _shard_name(path)
    return _sibling(path, name, 1) if name else path


def open_model(path: Location) -> Model:
    """Read the model that a file, or any one of its shards, belongs to."""
    is_named_as_shard = _shard_name(path) is not None
    given = _read_shard(path) if is_named_as_shard else read_file(path)
    if not is_named_as_shard or declared_shard_count(given) == 1:
        return Model((path,), (given,))
    paths, files = shard_paths(path), []
    for shard in paths:
        with suppress(FileNotFoundError):
            files.append(given if shard == path else _read_shard(shard))
    return Model(paths, tuple(files))


def _read_shard(path: Location) -> GgufFile:
    try:
        return read_file(path)
    except FormatError as error:
        subject = f"{path.name}: {error.subject}"
        raise FormatError(error.fault, error.message, subject, error.expected, error.actual) from None
