"""Rules of the GGUF specification where ggml is stricter or laxer. They apply under `--profile spec`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from gguf_conformance.reports import Severity
from gguf_conformance.reports.json_format import well_formed

from ..architectures.registry import ARCHITECTURE_KEY, architecture_name
from ..container import Model, ValueType
from ..container.file_types import QUANTIZATION_VERSION_KEY
from ..container.layout import ALIGNMENT_KEY
from . import container
from .mend import Mend
from .rule import SPEC, Blocked, Problem, rule


@rule("spec.alignment", Severity.ERROR, SPEC, says="not a u32 that is a multiple of 8")
def alignment_is_a_multiple_of_8(model: Model) -> Iterator[Problem]:
    """`general.alignment` is a u32 and a multiple of 8."""
    for file in model.files:
        value = file.metadata.get(ALIGNMENT_KEY)
        if value and (value.type is not ValueType.U32 or value.data == 0 or value.data % 8):
            yield Problem(ALIGNMENT_KEY, "a multiple of 8", value.plain(), detail=value.type_label)


@rule("spec.name-length", Severity.ERROR, SPEC, says="the name is too long")
def tensor_names_fit(model: Model) -> Iterator[Problem]:
    """A tensor's name is at most 64 bytes long."""
    return container.long_names(model, 64)


@rule("spec.dimensions", Severity.WARNING, SPEC)
def tensors_have_four_dimensions(model: Model) -> Iterator[Problem]:
    """A tensor has at most four dimensions.

    The specification gives four as the present limit, which may rise. The 3-D convolutions of video models have five,
    and the runtimes for those models read them.
    """
    return container.extra_dimensions(model, "more dimensions than ggml reads; only some other runtimes load the file")


@rule("spec.tensor-offset", Severity.ERROR, SPEC)
def tensors_are_aligned_and_apart(model: Model) -> Iterator[Problem]:
    """Each tensor starts at a multiple of the alignment, and overlaps no other."""
    if alignment_is_a_multiple_of_8(model):
        raise Blocked("the alignment is unusable")
    for file in model.files:
        for tensor in file.tensors:
            if tensor.start % file.alignment:
                yield Problem(tensor.name, f"a multiple of {file.alignment}", tensor.start, "not aligned")
        for before, after in pairwise(
            sorted((each for each in file.tensors if each.byte_count), key=lambda each: each.start)
        ):
            if after.start < before.start + (before.byte_count or 0):
                yield Problem(after.name, message="overlaps another tensor", detail=before.name)


def _is_utf8(data: Any) -> bool:
    if isinstance(data, tuple):
        return all(map(_is_utf8, data))
    return not isinstance(data, str) or well_formed(data) == data


@rule("spec.encoding", Severity.ERROR, SPEC)
def values_are_well_formed(model: Model) -> Iterator[Problem]:
    """Key names are ASCII, text is UTF-8, and a bool is 0 or 1.

    ggml accepts any bytes in all three.
    """
    for file in model.files:
        for name in file.odd_bools:
            yield Problem(name, message="a bool is neither 0 nor 1", mend=Mend("written as 1, which ggml takes it for"))
        for name, value in file.entries:
            if not name.isascii():
                yield Problem(name, message="the key's name is not ASCII")
            if not _is_utf8(value.plain()):
                yield Problem(name, message="the text is not UTF-8")
        yield from (
            Problem(each.name, message="the name is not UTF-8") for each in file.tensors if not _is_utf8(each.name)
        )


@rule("spec.required-key", Severity.WARNING, SPEC, says="the specification requires these keys")
def general_keys_are_present(model: Model) -> Iterator[Problem]:
    """The file names its architecture and, if it is quantized, its quantization version.

    The specification requires both, but some runtimes that use the container need neither.
    """
    if model.path in model.missing:
        raise Blocked("the first shard, which holds the keys, is missing")
    if not architecture_name(model):
        yield Problem(ARCHITECTURE_KEY)
    if model.is_quantized and QUANTIZATION_VERSION_KEY not in model.metadata:
        yield Problem(QUANTIZATION_VERSION_KEY)


# ggml's rules that are the specification's too.
SHARED_WITH_GGML = (
    container.keys_are_named_once,
    container.tensors_are_named_once,
    container.tensor_types_are_known,
    replace(container.shapes_are_storable, function=container.sizeless_shapes),
    container.data_is_whole,
)
