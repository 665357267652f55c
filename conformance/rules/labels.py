"""Rules for what `general.file_type` and the file's name say of the tensor types."""

import re
from collections import Counter
from collections.abc import Iterator

from gguf_conformance.reports import Severity

from ..architectures.slot import significant
from ..container import TENSOR_TYPES, Model, TensorInfo, ValueType
from ..container.file_types import FILE_TYPE_KEY, FILE_TYPES, main_types
from ..reference.quantize.fallback import describe_fallback, fallen_tensors
from .rule import Blocked, Problem, rule
from .shards import is_complete
from .tensor_mends import relabelled

_IN_NAME = re.compile(r"(?<![A-Z0-9])(B?FP?(?:16|32)|[IT]?Q\d_[A-Z0-9]+(?:_[A-Z]{1,2})?|MXFP4|NVFP4)(?![A-Z0-9])")
_ALWAYS_F32 = ("norm", "conv", "ffn_gate_inp")
# A label is taken to be true if this share of the weights has its type. Q2_K, the most mixed of llama-quantize's
# own recipes, has about half.
_LEAST_SHARE = 0.1
# A file with this many quantized types follows a custom recipe, whose label gives only its size class.
_CUSTOM_MIX = 4


def _matrices(model: Model) -> list[TensorInfo]:
    """The blocks' matrices. Embeddings and heads are given types of their own, so they say little."""
    if not is_complete(model):
        raise Blocked("shards are missing")
    return [
        tensor
        for name, tensor in model.tensors.items()
        if "blk." in name and name.endswith(".weight") and len(significant(tensor.shape)) > 1 and tensor.type
        if not any(word in name for word in _ALWAYS_F32)
    ]


def _weights_by_type(tensors: list[TensorInfo]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for tensor in tensors:
        counts[tensor.type_name] += tensor.element_count
    return counts


def _can_take(tensor: TensorInfo, label: str) -> bool:
    return tensor.shape[0] % TENSOR_TYPES[main_types(label)[0]].block_size == 0


def _contradiction(model: Model, label: str) -> str | None:
    """The type that the tensors mostly have, if they do not bear the label out."""
    # Experts trained in MXFP4 stay so whatever the rest becomes.
    matrices = [each for each in _matrices(model) if each.type_name != "MXFP4" or "MXFP4" in label]
    eligible = [each for each in matrices if _can_take(each, label)]
    counts = _weights_by_type(eligible or matrices)
    is_custom = sum(TENSOR_TYPES[name].is_quantized for name in counts) >= _CUSTOM_MIX
    if is_custom and TENSOR_TYPES[main_types(label)[0]].is_quantized:
        return None
    # The few tensors that did not fall back may be just those that the recipe stores more finely.
    block_size = TENSOR_TYPES[main_types(label)[0]].block_size
    if _mostly_fell_back(model, label) and all(each.type and each.type.block_size == block_size for each in eligible):
        return None
    if sum(counts[name] for name in main_types(label)) >= _LEAST_SHARE * counts.total():
        return None
    return counts.most_common(1)[0][0]


def _mostly_fell_back(model: Model, label: str) -> bool:
    return 2 * _fell_back(model, label).total() > _weights_by_type(_matrices(model)).total()


def _fell_back(model: Model, label: str) -> Counter[str]:
    """The weights of the blocks' matrices that fell back, by the type that they have."""
    fallen = {each.name for each in fallen_tensors(model, label)}
    return _weights_by_type([each for each in _matrices(model) if each.name in fallen])


def _stated_label(model: Model) -> str | None:
    value = model.metadata.get(FILE_TYPE_KEY)
    return FILE_TYPES.get(value.data) if value and value.type is ValueType.U32 else None


def _named_label(model: Model) -> str | None:
    labels = [
        label.replace("FP16", "F16").replace("FP32", "F32") for label in _IN_NAME.findall(model.path.name.upper())
    ]
    return next((label for label in reversed(labels) if main_types(label)), None)


@rule("label.file-type", Severity.WARNING)
def file_type_matches_the_tensors(model: Model) -> Iterator[Problem]:
    """`general.file_type` describes the tensors.

    Hubs and runtimes show it as the model's quantization.
    """
    if (label := _stated_label(model)) and (actual := _contradiction(model, label)):
        message = f"it says {label}, and the weights are mostly {actual}"
        yield Problem(FILE_TYPE_KEY, actual, label, message, mend=relabelled(model, actual))


@rule("label.file-name", Severity.WARNING)
def file_name_matches_the_tensors(model: Model) -> Iterator[Problem]:
    """A quantization named in the file's name describes the tensors."""
    if (label := _named_label(model)) and (actual := _contradiction(model, label)):
        yield Problem(model.path.name, actual, label, f"the name says {label}, and the weights are mostly {actual}")


@rule("label.fallback", Severity.WARNING)
def most_weights_have_the_labelled_type(model: Model) -> Iterator[Problem]:
    """Most weights of the blocks did not fall back to another type.

    K-quants and I-quants need rows that are multiples of 256. llama-quantize stores other tensors in a larger type and
    keeps the label, so the file is not the size or quality that the label suggests. The finding gives the share of
    all the model's weights, as `quantize` does.
    """
    if (label := _stated_label(model) or _named_label(model)) and _mostly_fell_back(model, label):
        share = describe_fallback(model.tensors.values(), [each.name for each in fallen_tensors(model, label)])
        message = f"{share}, as they have rows that {label} cannot store"
        yield Problem(FILE_TYPE_KEY, label, _fell_back(model, label).most_common(1)[0][0], message)
