"""What can be wrong with the tensors of a projector's encoder."""

from collections import Counter
from collections.abc import Iterator

from ..architectures.projector import Stack
from ..architectures.slot import significant
from ..container import TensorInfo
from .encoders import Block, Encoder, size
from .rule import Problem

_QKV = ("attn_q.weight", "attn_k.weight", "attn_v.weight")
_EXPERTS = ("ffn_gate_inp.weight", "ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight")
_READ_THE_STREAM = (*_QKV, "attn_qkv.weight", "ffn_gate.weight")
_MATRICES = (*_READ_THE_STREAM, "attn_out.weight", "ffn_up.weight", "ffn_down.weight")
_AS_WIDE_AS_THE_STREAM = ("ln1.weight", "ln1.bias", "ln2.weight", "ln2.bias", "ls1.weight", "ls2.weight")
_VECTORS = (
    *_AS_WIDE_AS_THE_STREAM,
    *(name.replace(".weight", ".bias") for name in _MATRICES),
    *("attn_q_norm.weight", "attn_k_norm.weight", "attn_post_norm.weight", "ffn_post_norm.weight"),
)
# ggml has no product of a matrix in one of these with anything.
_NOT_FOR_MATRICES = ("I8", "I16", "I32", "I64", "F64", "Q8_1", "Q8_K")


def _span(prefix: str, first: int, last: int) -> str:
    return f"{prefix}.{first}" if first == last else f"{prefix}.{first} to {prefix}.{last}"


def missing_from_blocks(encoder: Encoder) -> Iterator[Problem]:
    for stack in encoder.stacks():
        if (count := encoder.value(stack.count_key)) is not None:
            yield from _missing_from(encoder, stack, count)


def _missing_from(encoder: Encoder, stack: Stack, count: int) -> Iterator[Problem]:
    blocks, following = encoder.numbered(stack.prefix), 0
    is_standard = encoder.type is not None and encoder.type.blocks != "none" and stack.prefix == encoder.main_prefix
    for index, block in blocks.items():
        if following < min(index, count):
            span = _span(stack.prefix, following, min(index, count) - 1)
            yield Problem(span, message="whole blocks are missing; convert the projector again")
        following = index + 1
        needed = (*stack.tensors, *(_standard_needs(encoder, block) if is_standard else ()))
        for name in dict.fromkeys(needed) if index < count else ():
            if name not in block:
                yield Problem(f"{stack.prefix}.{index}.{name}", message="missing from its block, which needs it")
    if following < count:
        message = f"the file lacks {_span(stack.prefix, following, count - 1)}: the count is wrong, or blocks were lost"
        yield Problem(encoder.key(stack.count_key), following, count, message)


def _standard_needs(encoder: Encoder, block: Block) -> Iterator[str]:
    yield from _EXPERTS if any(name in block for name in _EXPERTS) else ("ffn_up.weight", "ffn_down.weight")
    has_attention = any(name in block for name in (*_QKV, "attn_out.weight"))
    if encoder.type and encoder.type.blocks == "mixed" and not has_attention:
        return
    yield "attn_out.weight"
    declared = encoder.type.in_each_block if encoder.type else ()
    if not any(name in declared for name in (*_QKV, "attn_qkv.weight")) and "attn_qkv.weight" not in block:
        is_fused_elsewhere = any("attn_qkv.weight" in each for each in encoder.blocks.values())
        yield from ("attn_qkv.weight",) if is_fused_elsewhere and not any(name in block for name in _QKV) else _QKV


def missing_from_some_blocks(encoder: Encoder) -> Iterator[Problem]:
    """Optional tensors that at least half of the blocks have. A block with experts has no like among dense ones."""
    dense = {index: block for index, block in encoder.blocks.items() if "ffn_gate_exps.weight" not in block}
    holders = Counter(name for block in dense.values() for name in block)
    required = encoder.type.in_each_block if encoder.type else ()
    usual = [
        name for name in (*_VECTORS, "ffn_gate.weight") if 2 * holders[name] >= len(dense) and name not in required
    ]
    for index, block in dense.items():
        # A block without its matrices has a worse fault.
        if all(name in block for name in _standard_needs(encoder, block)):
            for name in usual:
                if name not in block:
                    detail = f"{holders[name]} of {len(dense)} blocks have it"
                    yield Problem(f"{encoder.main_prefix}.{index}.{name}", detail=detail)


def _resized(tensor: TensorInfo, axis: int, length: int) -> tuple[int, ...]:
    return tuple(length if index == axis else size(tensor, index) for index in range(max(len(tensor.shape), axis + 1)))


def misshapen(encoder: Encoder) -> Iterator[Problem]:
    """Of a plain encoder, by the width that most of its blocks have."""
    tensors, width, wrong = encoder.model.tensors, encoder.block_width, dict[str, tuple[int, ...]]()
    for block in encoder.blocks.values() if width else ():
        up, down = block.get("ffn_up.weight"), block.get("ffn_down.weight")
        # Older converters gave these two each other's names, which the loader undoes.
        if up and down and size(down, 0) == width != size(down, 1):
            up, down = down, up
        readers = (up, *(block.get(name) for name in (*_READ_THE_STREAM, *_AS_WIDE_AS_THE_STREAM)))
        for tensor, axis in (*((each, 0) for each in readers), (down, 1), (block.get("attn_out.weight"), 1)):
            if tensor and width and size(tensor, axis) != width:
                wrong[tensor.name] = _resized(tensor, axis, width)
    for name, shape in wrong.items():
        yield Problem(name, shape, tensors[name].shape, "not as wide as the encoder's blocks")

    in_blocks = (block[name].name for block in encoder.blocks.values() for name in _VECTORS if name in block)
    for name in (*in_blocks, *encoder.own_tensors):
        bias, weight = tensors.get(name), tensors.get(name.removesuffix(".bias") + ".weight")
        if not (name.endswith(".bias") and bias and weight) or {bias.name, weight.name} & wrong.keys():
            continue
        is_of_a_matrix = len(weight.shape) == len(significant(weight.shape)) == 2
        if is_of_a_matrix and bias.element_count != size(weight, 1):
            yield Problem(name, (size(weight, 1),), bias.shape, "not one number for each row of its weight")


def mistyped(encoder: Encoder) -> Iterator[Problem]:
    """Only tensors that the graph is known to use, since files hold others in any type."""
    if encoder.type is None:
        return
    tensors, prefix = encoder.model.tensors, encoder.modality.tensor_prefix
    own = [tensors[name] for name in encoder.own_tensors if name in tensors]
    blocks = encoder.blocks.values()
    matrices = [block[name] for block in blocks for name in (*_MATRICES, *_EXPERTS) if name in block]
    matrices += [each for each in own if each.name.endswith(".weight") and len(significant(each.shape)) > 1]

    vectors = [block[name] for block in blocks for name in _VECTORS if name in block]
    if encoder.is_plain:
        ends = [f"{prefix}.{norm}.{part}" for norm in ("pre_ln", "post_ln") for part in ("weight", "bias")]
        ends += [f"{prefix}.patch_embd.bias"]
        ends += [encoder.positions_name] if encoder.type.positions in ("added", "exact") else []
        vectors += [tensors[name] for name in ends if name in tensors]
        vectors += [
            each
            for each in own
            if each.name.endswith((".weight", ".bias", ".class_embd")) and len(significant(each.shape)) == 1
        ]

    added = {each.name: each for each in vectors if each.type and each.type_name != "F32"}
    for each in added.values():
        message = "ggml adds or multiplies by these only in F32, and llama.cpp aborts; convert the projector again"
        yield Problem(each.name, "F32", each.type_name, message)
    for each in matrices:
        if each.type_name in _NOT_FOR_MATRICES and each.name not in added:
            yield Problem(each.name, "a type for weights", each.type_name, "ggml cannot multiply a matrix of this type")
    # Gemma 3 stores its projection the other way round.
    head = tensors.get(encoder.type.output or "") if encoder.type_name in ("gemma3", "gemma3nv") else None
    if head and head.type and head.type.is_quantized:
        yield Problem(
            head.name, "F32, F16 or BF16", head.type_name, "the graph transposes it, so it cannot be quantized"
        )
