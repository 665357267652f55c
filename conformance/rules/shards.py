"""Rules for a model in several files."""

from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..container import GgufFile, Model, ValueType
from ..container.model import SPLIT_COUNT, SPLIT_NO, SPLIT_TENSOR_COUNT, declared_shard_count
from .rule import Blocked, Problem, rule


def is_complete(model: Model) -> bool:
    """Whether every shard is at hand."""
    return not model.missing and declared_shard_count(model.files[0]) <= len(model.files)


@rule("shards.missing", Severity.ERROR)
def all_shards_are_present(model: Model) -> Iterator[Problem]:
    """Every shard is in the folder, under the name that llama.cpp derives from the first."""
    for path in model.missing:
        yield Problem(path.name, message="shards are missing from the folder; download them")
    if len(model.paths) == 1 and (count := declared_shard_count(model.files[0])) > 1:
        message = (
            f"the file says it is one of {count} shards, but is not named NAME-0000N-of-{count:05d}.gguf; "
            "restore its name, or merge with llama-gguf-split and not with cat"
        )
        yield Problem(model.path.name, message=message)


def _mismatch(file: GgufFile, key: str, value_type: ValueType, expected: int) -> Iterator[Problem]:
    value = file.metadata.get(key)
    if value is None or value.type is not value_type or value.data != expected:
        actual = value and f"{value.type_label} {value.plain()}"
        yield Problem(key, f"{value_type.label} {expected}", actual, detail=file.path.name)


@rule("shards.numbering", Severity.ERROR)
def shards_belong_together(model: Model) -> Iterator[Problem]:
    """The split keys agree with the shards' names and tensors; otherwise one is renamed or from another set."""
    if not is_complete(model):
        raise Blocked("shards are missing")
    first = model.files[0]
    if len(model.files) == 1:
        if (count := first.metadata.get(SPLIT_COUNT)) and count.type is not ValueType.U16:
            yield Problem(SPLIT_COUNT, ValueType.U16.label, count.type_label)
        return
    yield from _mismatch(first, SPLIT_COUNT, ValueType.U16, len(model.files))
    yield from _mismatch(first, SPLIT_TENSOR_COUNT, ValueType.I32, len(model.tensors))
    for number, file in enumerate(model.files):
        yield from _mismatch(file, SPLIT_NO, ValueType.U16, number)


SHARD_RULES = (all_shards_are_present, shards_belong_together)
