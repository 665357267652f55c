"""A model as it is to be written, and what each typed edit does to it. Tensor data stays where it is."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from gguf_conformance.reports.display import clip, printable, show

from ..container import GgufFile, Model, Tensor, TensorInfo, Value, ValueType
from ..container.edits import DropTensor, Edit, PutTensor, RenameTensor, SetItem, SetKey, UnsetKey
from ..container.layout import ByteOrder
from ..container.model import SPLIT_NO, SPLIT_TENSOR_COUNT
from ..container.values import same
from ..errors import ConformanceError

_WIDTH = 48
_CONTEXT = 12


@dataclass(frozen=True)
class RevisedFile:
    """One file or shard. A repeated key or tensor stays repeated until an edit names it."""

    entries: tuple[tuple[str, Value], ...]
    tensors: tuple[Tensor, ...]
    version: int = 3
    byte_order: ByteOrder = "little"


@dataclass(frozen=True)
class Revision:
    files: tuple[RevisedFile, ...]

    @cached_property
    def metadata(self) -> dict[str, Value]:
        """The first shard's keys; loaders read no others."""
        return dict(self.files[0].entries)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for file in self.files for tensor in file.tensors}


def revision_of(model: Model, *, little_endian: bool = False) -> Revision:
    """With `little_endian`, a big-endian file's numbers are swapped as it is written."""
    if model.missing:
        raise ConformanceError(f"the shard {model.missing[0].name} is missing")
    return Revision(tuple(_draft_file(file, little_endian) for file in model.files))


def _draft_file(file: GgufFile, little_endian: bool) -> RevisedFile:
    copy = little_endian_copy if little_endian else Tensor.copy_of
    return RevisedFile(
        file.entries, tuple(map(copy, file.tensors)), file.version, "little" if little_endian else file.byte_order
    )


def little_endian_copy(stored: TensorInfo) -> Tensor:
    tensor = Tensor.copy_of(stored)
    if stored.byte_order == "little":
        return tensor
    if tensor.type.wide_fields is None:
        raise ConformanceError(f"{stored.name} is big-endian {stored.type_name}, a form that nothing defines")
    return replace(tensor, chunks=partial(_swapped, stored))


def _swapped(stored: TensorInfo) -> Iterator[bytes]:
    return (bytes(stored.little_endian(chunk)) for chunk in stored.chunks())


def apply(revision: Revision, edits: Iterable[Edit]) -> tuple[Revision, list[str]]:
    """The revision after the edits, in their order, and a line for each that changed something.

    `SetKey` and `PutTensor` leave one entry of their name, in the place of the first. What is new goes last.
    """
    lines = []
    for edit in edits:
        changed, line = _applied(revision, edit)
        if line:
            revision = _recounted(changed, revision)
            lines.append(printable(line))
    return revision, lines


def _applied(revision: Revision, edit: Edit) -> tuple[Revision, str | None]:
    match edit:
        case SetKey(name, value):
            return _with_key(revision, name, value), _key_line(revision, name, value)
        case UnsetKey(name):
            return _unset(revision, name)
        case SetItem(name, index, item):
            return _set_item(revision, name, index, item)
        case DropTensor(name):
            return _with_tensor(
                revision, name, None
            ), f"dropped the tensor {name}" if name in revision.tensors else None
        case RenameTensor(name, to):
            renamed, lines = rename(revision, {name: to})
            return renamed, next(iter(lines), None)
        case PutTensor(tensor):
            return _put(revision, tensor)


def _with_key(revision: Revision, name: str, value: Value) -> Revision:
    """A later shard that repeats the key must go on agreeing with the first. Its number is its own."""
    files = []
    for number, file in enumerate(revision.files):
        places = [place for place, (each, _) in enumerate(file.entries) if each == name]
        if number == 0 or (places and name != SPLIT_NO):
            entries = [entry for entry in file.entries if entry[0] != name]
            entries.insert(places[0] if places else len(entries), (name, value))
            files.append(replace(file, entries=tuple(entries)))
        else:
            files.append(file)
    return Revision(tuple(files))


def _key_line(revision: Revision, name: str, value: Value) -> str | None:
    held = [each for key, each in revision.files[0].entries if key == name]
    if not held:
        return f"added {name}: {value.type_label} {_shown(value.plain())}"
    if len(held) > 1:
        return f"kept one {name} of {len(held)}: {_shown(value.plain())}"
    [old] = held
    before, after = _contrast(old.plain(), value.plain())
    if old.type_label != value.type_label:
        return f"set {name}: {old.type_label} {before} -> {value.type_label} {after}"
    return None if same(old.plain(), value.plain()) else f"set {name}: {before} -> {after}"


def _unset(revision: Revision, name: str) -> tuple[Revision, str | None]:
    held = [value for file in revision.files for each, value in file.entries if each == name]
    files = (replace(file, entries=tuple(each for each in file.entries if each[0] != name)) for file in revision.files)
    return Revision(tuple(files)), f"removed {name}, which was {_shown(held[0].plain())}" if held else None


def _set_item(revision: Revision, name: str, index: int, item: object) -> tuple[Revision, str | None]:
    old = revision.metadata.get(name)
    if old is None or old.type is not ValueType.ARRAY or not 0 <= index < len(old.data):
        raise ConformanceError(f"{name} has no entry {index}")
    if same(old.data[index], item):
        return revision, None
    value = replace(old, data=(*old.data[:index], item, *old.data[index + 1 :]))
    return _with_key(revision, name, value), f"set {name}[{index}]: {_shown(old.data[index])} -> {_shown(item)}"


def _with_tensor(revision: Revision, name: str, tensor: Tensor | None) -> Revision:
    """`tensor` takes the place of the first of that name, and any others go."""
    waiting, files = [tensor] if tensor else [], []
    for file in revision.files:
        kept = []
        for each in file.tensors:
            if each.name != name:
                kept.append(each)
            elif waiting:
                kept.append(waiting.pop())
        files.append(replace(file, tensors=tuple(kept)))
    files[-1] = replace(files[-1], tensors=(*files[-1].tensors, *waiting))
    return Revision(tuple(files))


def rename(revision: Revision, new_names: Mapping[str, str]) -> tuple[Revision, list[str]]:
    """All at once, so that two tensors can exchange their names."""
    taken = revision.tensors.keys() - new_names.keys()
    for name, to in new_names.items():
        if name not in revision.tensors:
            raise ConformanceError(f"there is no tensor {name} to rename")
        if to in taken:
            raise ConformanceError(f"{name} cannot be renamed to {to}, since another tensor has that name")
        taken.add(to)
    files = (
        replace(file, tensors=tuple(replace(each, name=new_names.get(each.name, each.name)) for each in file.tensors))
        for file in revision.files
    )
    return Revision(tuple(files)), [
        f"renamed the tensor {name} to {to}" for name, to in new_names.items() if name != to
    ]


def _put(revision: Revision, tensor: Tensor) -> tuple[Revision, str]:
    held = [each for file in revision.files for each in file.tensors if each.name == tensor.name]
    if not held:
        line = f"added the tensor {tensor.name}: {_form(tensor)}"
    elif len(held) > 1:
        line = f"kept one tensor {tensor.name} of {len(held)}"
    elif _form(held[0]) == _form(tensor):
        line = f"replaced the data of the tensor {tensor.name}"
    else:
        line = f"replaced the tensor {tensor.name}: {_form(held[0])} -> {_form(tensor)}"
    return _with_tensor(revision, tensor.name, tensor), line


def _recounted(revision: Revision, before: Revision) -> Revision:
    """llama.cpp holds a shard set's tensors against this key. A count that was wrong is not ours to change."""
    stored = revision.metadata.get(SPLIT_TENSOR_COUNT)
    if stored and stored.data == len(before.tensors) != len(revision.tensors):
        return _with_key(revision, SPLIT_TENSOR_COUNT, replace(stored, data=len(revision.tensors)))
    return revision


def _form(tensor: Tensor) -> str:
    return f"{tensor.type.name} {list(tensor.shape)}"


def _shown(data: Any) -> str:
    return f'"{clip(printable(data[: _WIDTH + 1]), _WIDTH)}"' if isinstance(data, str) else show(data, _WIDTH)


def _contrast(old: Any, new: Any) -> tuple[str, str]:
    """Long values that open alike are shown from just before they part."""
    if _shown(old) != _shown(new) or not isinstance(old, str | tuple) or type(old) is not type(new) or same(old, new):
        return _shown(old), _shown(new)
    pairs = enumerate(zip(old, new, strict=False))
    start = next((index for index, pair in pairs if not same(*pair)), min(len(old), len(new)))
    if isinstance(old, str):
        start = max(start - _CONTEXT, 0)
        return _shown(f"...{old[start:]}"), _shown(f"...{new[start:]}")
    return _shown(("...", *old[start:])), _shown(("...", *new[start:]))
