"""Mends for how a model lies in its files. Most need no edit, since a model is always written in canonical layout."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, zip_longest
from pathlib import Path

from ..container import FormatError, GgufFile, Model, Tensor, TensorInfo, Value
from ..container.edits import Edit, PutTensor, SetKey, UnsetKey
from ..container.layout import MAGIC, align
from ..container.model import SPLIT_KEYS, SPLIT_NO, declared_shard_count
from ..container.reader import read_file
from ..container.spliced import SplicedFile, stretch
from ..container.values import same
from ..reference.shards import shard_names
from .mend import Mend, Unmendable

_SAMPLE_BYTES = 4096

SWAPPED = Mend("numbers written little-endian")
REPACKED = Mend("tensors written in order, with no gaps and with their padding")
WITHOUT_SPLIT_KEYS = Mend("split keys removed", tuple(map(UnsetKey, SPLIT_KEYS)))


def can_swap(model: Model) -> bool:
    big = (tensor for file in model.files if file.byte_order == "big" for tensor in file.tensors)
    return all(tensor.type and tensor.type.wide_fields is not None for tensor in big)


def has_clear_offsets(file: GgufFile) -> bool:
    """Whether each tensor has bytes of its own, where some writer would put them, and they add up to the file."""
    if any(tensor.byte_count is None for tensor in file.tensors):
        return False
    spans = sorted((tensor.start, tensor.start + (tensor.byte_count or 0)) for tensor in file.tensors)
    return file.size in (file.data_end, align(file.data_end, file.alignment)) and all(
        start == end or (start > end and start % file.alignment == 0)
        for (_, end), (start, _) in pairwise([(0, file.data_start), *spans])
    )


def one_key_of(name: str, values: Sequence[Value]) -> Mend | None:
    first = values[0]
    if all(each.type_label == first.type_label and same(each.plain(), first.plain()) for each in values):
        return Mend("identical repeats removed", (SetKey(name, first),))
    return None


def look_alike(tensors: Sequence[TensorInfo]) -> bool:
    """In type, in shape and at both ends, which costs next to nothing. `require_identical` reads the rest."""
    length = tensors[0].byte_count
    if length is None or len({(each.type_id, each.shape) for each in tensors}) > 1:
        return False
    count, samples = min(length, _SAMPLE_BYTES), set()
    for tensor in tensors:
        with tensor.path.open("rb") as stream:
            if tensor.start + length > stream.seek(0, 2):
                return False
            for offset in {0, length - count}:
                stream.seek(tensor.start + offset)
                samples.add((offset, bytes(stream.read(count))))
    return len(samples) == len({offset for offset, _ in samples})


def require_identical(tensors: Sequence[TensorInfo]) -> None:
    if any(len(set(chunks)) > 1 for chunks in zip_longest(*(each.chunks() for each in tensors))):
        raise Unmendable(
            "the copies hold different weights, and nothing tells which are right; convert the model again"
        )


def one_tensor_of(copies: Sequence[TensorInfo]) -> Mend | None:
    def edits() -> list[Edit]:
        require_identical(copies)
        return [PutTensor(Tensor.copy_of(copies[0]))]

    return Mend("identical repeats removed", edits) if look_alike(copies) else None


def _file_within(file: GgufFile, start: int, stop: int, name: str) -> GgufFile:
    return read_file(SplicedFile(name, [stretch(file.path, start, stop - start)]))


def _model_of(files: Sequence[GgufFile]) -> Model:
    return Model(tuple(file.path for file in files), tuple(files))


def second_download(model: Model, file: GgufFile, start: int) -> Mend | None:
    def reread() -> Model:
        whole = _file_within(file, start, file.size, file.path.name)
        return _model_of([whole if each is file else each for each in model.files])

    return None if model.missing else Mend("only the second download kept, which is whole", reread=reread)


def _joined_spans(file: GgufFile) -> dict[int | None, tuple[int, int]]:
    """Where each shard lies, by its `split.no`. Empty unless the file is all of one set's shards, each once."""
    spans, start, shard = {}, 0, file
    for _ in range(declared_shard_count(file)):
        if start:
            shard = _file_within(file, start, file.size, file.path.name)
        # A shard may end without its padding, and one without tensors before that of its header.
        ends = (start + end for end in (align(shard.data_end, shard.alignment), shard.data_end, shard.header_end))
        stop = next((end for end in ends if end == file.size or (end < file.size and file.peek(end, 4) == MAGIC)), None)
        if stop is None:
            return {}
        spans[_number_of(shard)], start = (start, stop), stop
    return spans if start == file.size and set(spans) == set(range(declared_shard_count(file))) else {}


def _number_of(shard: GgufFile) -> int | None:
    number = shard.metadata.get(SPLIT_NO)
    return number.data if number and isinstance(number.data, int) else None


def taken_apart(file: GgufFile) -> Mend | None:
    """For shards that were joined with `cat`, in any order."""
    try:
        spans = _joined_spans(file)
    except FormatError:
        return None

    def reread() -> Model:
        names = shard_names(Path("joined"), len(spans))
        return _model_of([_file_within(file, *spans[number], path.name) for number, path in enumerate(names)])

    return Mend(f"{len(spans)} shards read one by one, and merged", reread=reread) if spans else None


def reordered(model: Model) -> Mend | None:
    """For shards that have one another's names."""
    numbers, proper = [_number_of(file) for file in model.files], list(range(len(model.files)))
    if numbers == proper or set(numbers) != set(proper):
        return None
    files = [model.files[numbers.index(number)] for number in proper]
    return Mend("shards put in the order of their own numbers", reread=partial(_model_of, files))
