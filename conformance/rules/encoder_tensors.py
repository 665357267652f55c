"""What can be wrong with the tensors of a projector's encoder."""

from collections import Counter
from collections.abc import Iterator

from ..architectures.projector import VISION, Stack
from ..architectures.slot import significant
from ..container import TensorInfo
from .encoders import PATCH_EMBEDDING, Block, Encoder, size
from .rule import Problem
from .tensor_mends import as_f32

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


def _end_vectors(prefix: str) -> list[str]:
    """Optional ones, before and after the blocks."""
    norms = [f"{prefix}.{norm}.{part}" for norm in ("pre_ln", "post_ln") for part in ("weight", "bias")]
    return [*norms, f"{prefix}.patch_embd.bias"]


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
        is_fused_elsewhere = encoder.usual_size("attn_qkv.weight", 0) is not None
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


def _feed_forward(block: Block, width: int) -> tuple[TensorInfo | None, TensorInfo | None]:
    """Up and down. Older converters gave the two each other's names, which the loader undoes."""
    up, down = block.get("ffn_up.weight"), block.get("ffn_down.weight")
    return (down, up) if up and down and size(down, 0) == width != size(down, 1) else (up, down)


def _lengths(encoder: Encoder, width: int) -> Iterator[tuple[TensorInfo | None, int, int]]:
    """Tensors, each with an axis and the length that it must have."""
    tensors, prefix = encoder.model.tensors, encoder.modality.tensor_prefix
    for name in (*_end_vectors(prefix), *([encoder.positions_name] if encoder.type and encoder.type.positions else [])):
        yield tensors.get(name), 0, width
    kernel = tensors.get(PATCH_EMBEDDING) if encoder.modality is VISION else None
    if kernel and len(kernel.shape) == 4:
        yield from ((kernel, 3, width), (kernel, 0, size(kernel, 1)))
    for block in encoder.blocks.values():
        (up, down), out = _feed_forward(block, width), block.get("attn_out.weight")
        yield from ((block.get(name), 0, width) for name in (*_READ_THE_STREAM, *_AS_WIDE_AS_THE_STREAM))
        yield from ((up, 0, width), (down, 1, width), (out, 1, width))
        for first, second in ((up, down), (block.get("ffn_gate.weight"), down), (block.get("attn_q.weight"), out)):
            if first and second:
                # The second takes what the first gives. The one that differs from other blocks' is at fault.
                is_usual = size(second, 0) == encoder.usual_size(second.name.split(".", 3)[3], 0)
                yield (first, 1, size(second, 0)) if is_usual else (second, 0, size(first, 1))


def misshapen(encoder: Encoder) -> Iterator[Problem]:
    """Of a plain encoder, by the width that most of its blocks have."""
    tensors, width = encoder.model.tensors, encoder.block_width
    wrong = {
        tensor.name: _resized(tensor, axis, length)
        for tensor, axis, length in (_lengths(encoder, width) if width else ())
        if tensor and size(tensor, axis) != length
    }
    for name, shape in wrong.items():
        yield Problem(name, shape, tensors[name].shape, "the shape does not fit the rest of the encoder")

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
        ends = _end_vectors(prefix)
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
        yield Problem(each.name, "F32", each.type_name, message, mend=as_f32(each))
    for each in matrices:
        if each.type_name in _NOT_FOR_MATRICES and each.name not in added:
            yield Problem(each.name, "a type for weights", each.type_name, "ggml cannot multiply a matrix of this type")
    # Gemma 3 stores its projection the other way round.
    head = tensors.get(encoder.type.output or "") if encoder.type_name in ("gemma3", "gemma3nv") else None
    if head and head.type and head.type.is_quantized:
        yield Problem(
            head.name,
            "F32, F16 or BF16",
            head.type_name,
            "the graph transposes it, so it cannot be quantized",
            mend=as_f32(head),
        )
