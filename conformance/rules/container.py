"""Rules for the layout of each file, whatever its architecture."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from operator import mul

from gguf_conformance.reports import Severity

from ..container import GgufFile, Model, TensorInfo, Value, ValueType
from ..container.edits import UnsetKey
from ..container.layout import ALIGNMENT_KEY, align
from ..container.signatures import PIECE_ADVICE, PIECE_NAME
from ..container.tensor_types import RETIRED_TYPES
from ..container.values import encode_text
from .layout_mends import REPACKED, SWAPPED, can_swap, has_clear_offsets, one_key_of, one_tensor_of
from .mend import Mend
from .rule import SPEC, Blocked, Problem, rule
from .tensor_mends import with_dimensions

_MOST_DIMENSIONS = 4


def all_tensors(model: Model) -> Iterator[TensorInfo]:
    return (tensor for file in model.files for tensor in file.tensors)


def _has_usable_alignment(file: GgufFile) -> bool:
    value = file.metadata.get(ALIGNMENT_KEY)
    return value is None or (value.type is ValueType.U32 and value.data.bit_count() == 1)


@rule("container.byte-order", Severity.ERROR)
def is_little_endian(model: Model) -> Iterator[Problem]:
    """The file is little-endian.

    The format allows big-endian files, but llama.cpp reads only its host's order, so they load on s390x alone.
    """
    message = "big-endian, which llama.cpp loads only on a big-endian machine; get the little-endian file"
    for file in model.files:
        if file.byte_order == "big":
            yield Problem(file.path.name, "little", "big", message, mend=SWAPPED if can_swap(model) else None)


@rule("container.alignment", Severity.ERROR, says="ggml takes only a u32 that is a power of two")
def alignment_is_usable(model: Model) -> Iterator[Problem]:
    """`general.alignment` is a u32 and a power of two.

    The specification allows any multiple of 8; ggml does not.
    """
    for file in model.files:
        if not _has_usable_alignment(file):
            value = file.metadata[ALIGNMENT_KEY]
            # With any other value, nothing says where the writer began the data.
            is_clear = value.type is ValueType.U32 and value.data and value.data % 8 == 0 and has_clear_offsets(file)
            mend = Mend("tensors written at the default alignment", (UnsetKey(ALIGNMENT_KEY),)) if is_clear else None
            yield Problem(ALIGNMENT_KEY, "a power of two", value.plain(), detail=value.type_label, mend=mend)


@rule("container.key-name", Severity.ERROR, SPEC)
def keys_are_named_once(model: Model) -> Iterator[Problem]:
    """Each key has a name, and is written once."""
    for file in model.files:
        by_name: dict[str, list[Value]] = defaultdict(list)
        for name, value in file.entries:
            by_name[name].append(value)
        for name, values in by_name.items():
            if not name:
                yield Problem("(empty)", message="a key has no name")
            elif len(values) > 1:
                mend = one_key_of(name, values) if file is model.files[0] else None
                yield Problem(name, 1, len(values), "written more than once; remove all but one", mend=mend)


@rule("container.nested-array", Severity.ERROR, says="an array of arrays, which ggml cannot read")
def arrays_are_flat(model: Model) -> Iterator[Problem]:
    """Arrays do not hold arrays.

    The specification allows it; ggml refuses the file.
    """
    for file in model.files:
        yield from (Problem(name) for name, value in file.entries if value.item_type is ValueType.ARRAY)


@rule("container.tensor-name", Severity.ERROR, SPEC)
def tensors_are_named_once(model: Model) -> Iterator[Problem]:
    """Each tensor's name is unique, across all shards."""
    repeated: dict[str, list[TensorInfo]] = defaultdict(list)
    for tensor in all_tensors(model):
        if tensor is not model.tensors[tensor.name]:
            repeated[tensor.name].append(tensor)
    for name, earlier in repeated.items():
        copies, message = [*earlier, model.tensors[name]], "written more than once; the converter emitted it twice"
        yield Problem(name, 1, len(copies), message, mend=one_tensor_of(copies))


def long_names(model: Model, limit: int) -> Iterator[Problem]:
    for name in model.tensors:
        if (length := len(encode_text(name))) > limit:
            yield Problem(name, f"at most {limit} bytes", length)


@rule("container.name-length", Severity.ERROR, says="the name is too long for ggml")
def tensor_names_fit(model: Model) -> Iterator[Problem]:
    """A tensor's name is at most 63 bytes long.

    The specification allows 64; ggml keeps one for the terminator.
    """
    return long_names(model, 63)


@rule("container.tensor-type", Severity.ERROR)
def tensor_types_are_known(model: Model) -> Iterator[Problem]:
    """Each tensor has a type that ggml knows."""
    for tensor in all_tensors(model):
        if retired := RETIRED_TYPES.get(tensor.type_id):
            yield Problem(
                tensor.name, "a known type", retired, f"llama.cpp has retired {retired}; quantize the model again"
            )
        elif tensor.type is None:
            message = f"type {tensor.type_id} belongs to a fork, or to a newer llama.cpp than this tool knows"
            yield Problem(tensor.name, "a known type", tensor.type_name, message)


def extra_dimensions(model: Model, message: str) -> Iterator[Problem]:
    for tensor in all_tensors(model):
        if len(tensor.shape) > _MOST_DIMENSIONS:
            mend = with_dimensions(tensor, _MOST_DIMENSIONS)
            yield Problem(tensor.name, f"at most {_MOST_DIMENSIONS}", len(tensor.shape), message, mend=mend)


def sizeless_shapes(model: Model) -> Iterator[Problem]:
    for tensor in all_tensors(model):
        # ggml multiplies in order, so a later 0 does not undo an overflow.
        if max((*tensor.shape, *accumulate(tensor.shape, mul)), default=0) >= 1 << 63:
            yield Problem(tensor.name, "under 2^63 elements", tensor.shape, "more elements than ggml can count")
        elif tensor.type and not tensor.has_whole_blocks:
            message = f"rows are not whole {tensor.type.name} blocks; such tensors need another type"
            yield Problem(tensor.name, f"rows of a multiple of {tensor.type.block_size}", tensor.shape, message)


@rule("container.tensor-shape", Severity.ERROR)
def shapes_are_storable(model: Model) -> Iterator[Problem]:
    """A tensor has at most four dimensions, and its rows are whole blocks of its type.

    Under `--profile spec`, more dimensions are only a warning: `spec.dimensions`.
    """
    yield from extra_dimensions(model, "too many dimensions for ggml; `--profile spec` judges other runtimes' files")
    yield from sizeless_shapes(model)


@rule("container.tensor-offset", Severity.ERROR)
def tensors_are_contiguous(model: Model) -> Iterator[Problem]:
    """Each tensor starts where the one before it ends, after padding.

    The specification allows gaps and any order; ggml does not.
    """
    if not all(map(_has_usable_alignment, model.files)):
        raise Blocked("the alignment is unusable")
    for file in model.files:
        found = list(_misplaced(file))
        mend = REPACKED if found and has_clear_offsets(file) else None
        yield from (replace(problem, mend=mend) for problem in found)


def _misplaced(file: GgufFile) -> Iterator[Problem]:
    end: int | None = 0
    for tensor in file.tensors:
        offset = tensor.start - file.data_start
        if end is not None and offset != (expected := align(end, file.alignment)):
            fault = (
                "overlaps" if offset < end else "skips the padding of" if offset < expected else "leaves a gap after"
            )
            yield Problem(tensor.name, expected, offset, f"{fault} the data before it")
        end = None if tensor.byte_count is None else offset + tensor.byte_count


@rule("container.data-truncated", Severity.ERROR, SPEC)
def data_is_whole(model: Model) -> Iterator[Problem]:
    """The file holds all of its tensor data."""
    for file in model.files:
        ends = [tensor.start + (tensor.byte_count or 0) for tensor in file.tensors]
        if cut := sum(end > file.size for end in ends):
            message = PIECE_ADVICE if PIECE_NAME.search(file.path.name) else "the file is cut short; download it again"
            detail = f"{cut} of {len(ends)} tensors are incomplete"
            yield Problem(file.path.name, f"{max(ends)} bytes", f"{file.size} bytes", message, detail)
