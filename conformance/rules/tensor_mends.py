"""Mends for tensors, and for the key that names their types. None makes up a weight or drops one."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..container import TENSOR_TYPES, Model, Tensor, TensorInfo, Value, ValueType
from ..container.edits import DropTensor, Edit, PutTensor, SetKey, UnsetKey
from ..container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY
from ..errors import ConformanceError
from .layout_mends import look_alike, require_identical
from .mend import Mend

# What PyTorch models compute from their config and save all the same, by the number of dimensions that it has.
_BUFFERS = {
    r"(^|\.)(attn_rot_embd|inv_freq)(\.weight)?$": 1,
    r"(^|\.)position_ids$": 1,
    r"\.(attn|attention)\.masked_bias$": 0,
}
_EMBEDDING, _HEAD = "token_embd.weight", "output.weight"


def without_surplus(model: Model, tensor: TensorInfo) -> Mend | None:
    """For a tensor that has no slot. Any but these may hold weights, of a model that llama.cpp cannot run."""
    rank = sum(size > 1 for size in tensor.shape)
    if any(re.search(pattern, tensor.name) and rank <= most for pattern, most in _BUFFERS.items()):
        return Mend("buffers dropped, which hold no weights", (DropTensor(tensor.name),))
    if tensor.name != _HEAD or _EMBEDDING not in model.tensors:
        return None
    pair = tensor, model.tensors[_EMBEDDING]

    def edits() -> list[Edit]:
        require_identical(pair)
        return [DropTensor(_HEAD)]

    return Mend(f"a copy of {_EMBEDDING} dropped", edits) if look_alike(pair) else None


def as_f32(tensor: TensorInfo) -> Mend | None:
    """Integers and F8 mean nothing without a scale, and are likely other bytes under a wrong type id."""
    if not tensor.type or not (tensor.type.is_quantized or tensor.type_name in ("F16", "BF16", "F64")):
        return None

    def chunks() -> Iterator[bytes]:
        from ..reference.quantize.dequantize import dequantize

        for chunk in tensor.chunks():
            yield dequantize(chunk, tensor.type_name).astype("<f4").tobytes()

    widened = Tensor(tensor.name, tensor.shape, TENSOR_TYPES["F32"], chunks)
    return Mend("the stored values written as F32", (PutTensor(widened),)) if tensor.has_whole_blocks else None


def with_dimensions(tensor: TensorInfo, most: int) -> Mend | None:
    """If those past the most are all 1."""
    if set(tensor.shape[most:]) != {1} or not tensor.has_whole_blocks:
        return None
    trimmed = replace(Tensor.copy_of(tensor), shape=tensor.shape[:most])
    return Mend("trailing dimensions of 1 left out", (PutTensor(trimmed),))


def relabelled(model: Model, main_type: str) -> Mend:
    """Where the tensors do not tell one recipe, the key goes: llama.cpp then names the commonest type."""

    def edits() -> list[Edit]:
        recipe = _recipe_of(model, main_type)
        return [
            SetKey(FILE_TYPE_KEY, Value(ValueType.U32, FILE_TYPE_IDS[recipe])) if recipe else UnsetKey(FILE_TYPE_KEY)
        ]

    return Mend("set to the one recipe that the tensors follow, or else removed", edits)


def _recipe_of(model: Model, main_type: str) -> str | None:
    """By the blocks, since llama-quantize has options for the embedding and the head."""
    from ..reference.quantize.mixes import CALIBRATED_MIXES, MIXES, choose_types

    tensors = [Tensor.copy_of(each) for each in model.tensors.values()]
    others = {each.type.name for each in tensors if "blk." in each.name} - {main_type, "F32"}
    if not others and main_type in FILE_TYPE_IDS:
        return main_type

    def is_followed(recipe: str, is_calibrated: bool) -> bool:
        try:
            choices = choose_types(model.metadata, tensors, recipe, is_calibrated=is_calibrated)
            return all(each.type == each.tensor.type for each in choices if "blk." in each.tensor.name)
        except ConformanceError:
            return False

    followed = [name for name in (*MIXES, *CALIBRATED_MIXES) if is_followed(name, False) or is_followed(name, True)]
    return followed[0] if len(followed) == 1 else None
