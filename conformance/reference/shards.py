"""Cut a model into shards, with llama-gguf-split's names and keys."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..container import Model, Tensor, TensorInfo, Value, ValueType, save
from ..container.atomic import atomic_set
from ..container.layout import ALIGNMENT_KEY, DEFAULT_ALIGNMENT, align
from ..container.model import SPLIT_COUNT, SPLIT_NO, SPLIT_TENSOR_COUNT
from ..errors import ConformanceError

# `split.count` is a uint16.
_MOST_SHARDS = 0xFFFF

Groups = Sequence[Sequence[TensorInfo]]


def group_tensors(
    model: Model, *, max_tensors: int | None = None, max_size: int | None = None, metadata_first: bool = False
) -> Groups:
    """Each shard's tensors, in order. The size counts tensor data alone; a tensor above it gets a shard to itself."""
    groups: list[list[TensorInfo]] = []
    size = 0
    for tensor in model.tensors.values():
        padded = align(tensor.byte_count or 0, DEFAULT_ALIGNMENT)
        if not groups or len(groups[-1]) == max_tensors or (max_size and size + padded > max_size):
            groups.append([])
            size = 0
        groups[-1].append(tensor)
        size += padded
    if metadata_first or not groups:
        groups.insert(0, [])
    if len(groups) > _MOST_SHARDS:
        raise ConformanceError(f"that makes {len(groups)} shards, and the format allows {_MOST_SHARDS}")
    return groups


def shard_names(prefix: Path, count: int) -> list[Path]:
    return [prefix.with_name(f"{prefix.name}-{number:05d}-of-{count:05d}.gguf") for number in range(1, count + 1)]


def write_shards(
    model: Model,
    groups: Groups,
    prefix: Path,
    progress: Callable[[int, int], None] | None = None,
    *,
    replace: bool = True,
) -> list[Path]:
    paths, first = shard_names(prefix, len(groups)), model.files[0]
    # Later shards have no keys and so the default alignment, and llama-gguf-split pads every shard to that.
    metadata = {name: value for name, value in model.metadata.items() if name != ALIGNMENT_KEY}
    with atomic_set(paths, replace=replace) as partials:
        for number, (group, partial) in enumerate(zip(groups, partials, strict=True)):
            numbering = {
                SPLIT_NO: Value(ValueType.U16, number),
                SPLIT_TENSOR_COUNT: Value(ValueType.I32, len(model.tensors)),
                SPLIT_COUNT: Value(ValueType.U16, len(groups)),
            }
            tensors = [Tensor.copy_of(stored) for stored in group]
            save(partial, numbering if number else metadata | numbering, tensors, byte_order=first.byte_order)
            if progress:
                progress(number + 1, len(groups))
    return paths
