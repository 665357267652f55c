"""Rules for a model in several files."""

from collections.abc import Iterator
from dataclasses import replace

from gguf_conformance.reports import Severity

from ..container import GgufFile, Model, Value, ValueType
from ..container.edits import SetKey
from ..container.layout import MAGIC
from ..container.model import SPLIT_COUNT, SPLIT_NO, SPLIT_TENSOR_COUNT, declared_shard_count
from .key_types import retyped
from .layout_mends import WITHOUT_SPLIT_KEYS, reordered, taken_apart
from .mend import Mend
from .rule import Blocked, Problem, rule

# Where a later shard has one of these, it must agree with the first.
_SET_KEYS = (SPLIT_COUNT, SPLIT_TENSOR_COUNT, "general.architecture", "general.name")


def is_complete(model: Model) -> bool:
    """Whether every shard is at hand."""
    if _is_lone(model):
        return _holds_every_tensor(model.files[0])
    return not model.missing


@rule("shards.missing", Severity.ERROR)
def all_shards_are_present(model: Model) -> Iterator[Problem]:
    """Every shard is in the folder, under the name that llama.cpp derives from the first."""
    for path in model.missing:
        yield Problem(path.name, message="shards are missing from the folder; download them")


def _is_lone(model: Model) -> bool:
    """Whether the file says that it is a shard, and is not named as one."""
    return len(model.paths) == 1 and declared_shard_count(model.files[0]) > 1


def _holds_every_tensor(file: GgufFile) -> bool:
    count = file.metadata.get(SPLIT_TENSOR_COUNT)
    return bool(file.tensors) and (count is None or count.data == len(file.tensors))


def _has_another_file_behind(file: GgufFile) -> bool:
    # A shard without tensors may end before its padding.
    window = min(file.alignment, 1 << 16)
    return file.size > file.data_end and MAGIC in file.peek(max(file.data_end - window, 4), 2 * window + len(MAGIC))


@rule("shards.concatenated", Severity.ERROR)
def shards_are_not_concatenated(model: Model) -> Iterator[Problem]:
    """Shards are not joined with `cat`.

    Each shard is a GGUF file of its own, so a loader sees only the first.
    """
    for file in model.files:
        if declared_shard_count(file) > 1 and _has_another_file_behind(file):
            message = "shards were joined with cat; use `llama-gguf-split --merge`"
            yield Problem(file.path.name, message=message, mend=taken_apart(file))


@rule("shards.stale-count", Severity.ERROR)
def a_whole_file_has_no_shard_count(model: Model) -> Iterator[Problem]:
    """A file that holds the whole model does not say that it is one of several.

    llama.cpp refuses it with "invalid split file name".
    """
    if _is_lone(model) and _holds_every_tensor(file := model.files[0]):
        message = "a whole file kept this key; remove it"
        yield Problem(SPLIT_COUNT, "0 or absent", declared_shard_count(file), message, mend=WITHOUT_SPLIT_KEYS)


@rule("shards.renamed", Severity.ERROR)
def shards_keep_their_names(model: Model) -> Iterator[Problem]:
    """A shard is named `NAME-00001-of-00003.gguf`, since llama.cpp finds the others by that name."""
    file = model.files[0]
    if _is_lone(model) and not _holds_every_tensor(file) and not _has_another_file_behind(file):
        count = declared_shard_count(file)
        message = f"this is one of {count} shards; name it NAME-0000N-of-{count:05d}.gguf, beside the others"
        yield Problem(file.path.name, message=message)


def _mismatch(file: GgufFile, key: str, value_type: ValueType, expected: int) -> Iterator[Problem]:
    value = file.metadata.get(key)
    if value is None or value.type is not value_type or value.data != expected:
        actual = value and f"{value.type_label} {value.plain()}"
        # An edit reaches the first shard's number alone.
        is_mistyped = value is not None and value.data == expected and (key != SPLIT_NO or expected == 0)
        mend = retyped(key, value, value_type) if value and is_mistyped else None
        yield Problem(key, f"{value_type.label} {expected}", actual, detail=file.path.name, mend=mend)


@rule("shards.numbering", Severity.ERROR, says="the split keys are wrong; a shard may be renamed or from another set")
def shards_belong_together(model: Model) -> Iterator[Problem]:
    """The split keys agree with the shards' names and tensors; otherwise one is renamed or from another set."""
    if not is_complete(model):
        raise Blocked("shards are missing")
    first = model.files[0]
    if len(model.files) == 1:
        if (count := first.metadata.get(SPLIT_COUNT)) and count.type is not ValueType.U16:
            yield Problem(SPLIT_COUNT, ValueType.U16.label, count.type_label, mend=WITHOUT_SPLIT_KEYS)
        return
    found = list(_disagreements(model))
    mend = reordered(model) if found else None
    yield from (replace(problem, mend=mend or problem.mend) for problem in found)


def _miscount(model: Model) -> Iterator[Problem]:
    first = model.files[0]
    for problem in _mismatch(first, SPLIT_TENSOR_COUNT, ValueType.I32, len(model.tensors)):
        stored, written = first.metadata.get(SPLIT_TENSOR_COUNT), sum(len(file.tensors) for file in model.files)
        if stored and stored.data == written != len(model.tensors):
            edit = SetKey(SPLIT_TENSOR_COUNT, Value(ValueType.I32, len(model.tensors)))
            yield replace(problem, mend=Mend("repeated tensors counted once", (edit,)))
        else:
            yield problem


def _disagreements(model: Model) -> Iterator[Problem]:
    first = model.files[0]
    yield from _mismatch(first, SPLIT_COUNT, ValueType.U16, len(model.files))
    yield from _miscount(model)
    for number, file in enumerate(model.files):
        yield from _mismatch(file, SPLIT_NO, ValueType.U16, number)
        for key, value in file.metadata.items() if number else ():
            if key in _SET_KEYS and (own := first.metadata.get(key)) and own.plain() != value.plain():
                yield Problem(key, own.plain(), value.plain(), "a shard is from another model", file.path.name)
