"""What a tensor's name and shape say of the numbers that it may hold, in any architecture."""

import re

from ..architectures.slot import significant
from ..container import TensorInfo

_ESSENTIAL = re.compile(r"(token_embd|output|blk\.\d+\.(attn_(q|k|v|qkv)|ffn_(gate|up|gate_up)(_exps)?))\.weight")
_TABLE = re.compile(r"(output|token_types|.*(_embd|\.embed_tokens|\.shared_head_head))\.weight")
_NORM = re.compile(r".*(norm(_?\d|_kv|_exps)?|_ln|\.ln\d)(\.weight)?")
_IN_BLOCK = re.compile(r"(?P<block>(\w+\.)?blk\.\d+)\.(?P<local>.+)")


def is_matrix(tensor: TensorInfo) -> bool:
    """Or a stack of them."""
    return tensor.name.endswith(".weight") and len(significant(tensor.shape)) > 1


def is_essential(tensor: TensorInfo) -> bool:
    """The embedding, the output head, or an input projection of attention or FFN."""
    return bool(_ESSENTIAL.fullmatch(tensor.name))


def is_table(tensor: TensorInfo) -> bool:
    """It has a row for each token or position, and those that were never trained may be zeros."""
    return bool(_TABLE.fullmatch(tensor.name))


def is_norm(tensor: TensorInfo) -> bool:
    return bool(_NORM.fullmatch(tensor.name))


def place(tensor: TensorInfo) -> tuple[str | None, str]:
    """Its block, such as `blk.3`, if it is in one; and the rest of its name."""
    found = _IN_BLOCK.fullmatch(tensor.name)
    return (found["block"], found["local"]) if found else (None, tensor.name)
