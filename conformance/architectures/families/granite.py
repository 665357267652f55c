"""Granite: dense, with experts, with sliding windows, and with Mamba 2."""

from collections.abc import Iterator

from ...container.values import ValueType
from .. import (
    RARE,
    UNCHECKED,
    Block,
    Key,
    ModelView,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, Ints, cycled, list_of

KEYS = (
    k.RMS_EPSILON,
    k.LOGIT_SCALE.mandatory(),
    k.RESIDUAL_SCALE,
    k.EMBEDDING_SCALE,
    k.ATTENTION_SCALE,
    k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
)
# Here this key switches RoPE on, so `all-keys` leaves it alone.
USES_ROPE = k.ROPE_SCALING_FINETUNED.optional(True, sample=False, use=Use.NAMED)
NO_ROPE = Variant("no-rope", {USES_ROPE: False})
_NO_SHARED_EXPERT = v.MOE.but({k.EXPERT_SHARED_FEED_FORWARD_LENGTH: None}, name="no-shared-expert")

_NEEDS_POSITIONS = "the graph fills in positions that no block reads, and that so have no buffer"
_INTEGERS = (ValueType.I32, ValueType.U32, ValueType.BOOL)


def uses_rope(block: Block) -> bool:
    return block.model[USES_ROPE]


def _signed(items: Ints) -> Ints:
    return tuple((item + 2**31) % 2**32 - 2**31 for item in items)


def _padded(items: Ints, filler: int, count: int) -> Ints:
    return (*items, *[filler] * (count - len(items)))


# The image embedding that each block adds, or -1. Entries past the last block count towards the input width too.
_DEEPSTACK = list_of(
    ValueType.I32,
    "deepstack_mapping",
    cycled(-1, 1),
    (),
    use=Use.ALL_KEYS,
    item_types=_INTEGERS,
    meaning=lambda model, items: _padded(_signed(items), -1, MAX_BLOCKS),
)
# Unlike other loaders of this key, this one ignores a scalar, and gives RoPE to the blocks that the array omits.
_ROPE_PATTERN = list_of(
    ValueType.BOOL,
    k.ROPE_PATTERN.name,
    cycled(False, True),
    (),
    item_types=_INTEGERS,
    meaning=lambda model, items: _padded(tuple(map(int, items)), 1, model.block_count),
)


def _require_fits(model: ModelView, key: Key[Ints]) -> None:
    model.require(len(model[key]) <= MAX_BLOCKS, key, f"at most {MAX_BLOCKS} entries")


def _require_deepstack(model: ModelView) -> None:
    _require_fits(model, _DEEPSTACK)
    inputs = {index for index in model[_DEEPSTACK] if index >= 0}
    model.require(max(inputs, default=0) <= len(inputs), _DEEPSTACK, f"indices of at most {len(inputs)}")


def assume_granite(model: ModelView) -> None:
    """What every graph that is built on Granite's needs."""
    model.assume(model[k.LOGIT_SCALE], k.LOGIT_SCALE, "not 0, since the logits are divided by it")
    b.assume_same_heads(model)


def _feed_forward(block: Block) -> Iterator[Slot]:
    model = block.model
    yield from b.dense_or_experts(block)
    if model.experts and (shared := model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH]):
        yield from b.shared_experts(block, shared)


@architecture(
    "granitemoe",
    keys=[*KEYS, *k.EXPERTS, k.FULL_ROPE],
    variants=[v.LONGROPE, v.LONGROPE_SHORT, Variant("dense", dict.fromkeys(k.EXPERTS))],
)
def granitemoe(model: ModelView) -> Iterator[Slot]:
    assume_granite(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, output_bias=RARE)
        yield from _feed_forward(block)


@architecture(
    "granite",
    keys=[*KEYS, USES_ROPE, _DEEPSTACK, k.FULL_ROPE],
    variants=[v.MOE, _NO_SHARED_EXPERT, v.LONGROPE, v.LONGROPE_SHORT, NO_ROPE],
    rotates=uses_rope,
)
def granite(model: ModelView) -> Iterator[Slot]:
    _require_deepstack(model)
    yield from granitemoe(model)


@architecture(
    "granitehybrid",
    keys=[*KEYS, k.LOGIT_SCALE, USES_ROPE, *k.SSM, k.RECURRENT_THEN_ATTENTION],
    variants=[
        v.MOE,
        _NO_SHARED_EXPERT,
        NO_ROPE,
        Variant("per-layer", {k.BLOCK_COUNT: 3, k.HEAD_COUNT: (4, 4, 3), k.HEAD_COUNT_KV: (0, 2, 1)}),
    ],
    per_block=True,
    rotates=uses_rope,
)
def granitehybrid(model: ModelView) -> Iterator[Slot]:
    b.require_double_expansion(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield b.rope_frequencies(model)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if block.kv_heads:
            yield from b.attention(block, output_bias=RARE)
        else:
            yield from b.mamba2_mixer(block, conv_bias=UNCHECKED)
        yield from _feed_forward(block)


@architecture(
    "granite_swa",
    keys=[
        *KEYS,
        k.SLIDING_WINDOW,
        # The graph wants RoPE over the whole head in block 0 only, so a later sliding block may differ.
        k.SLIDING_WINDOW_PATTERN.but(sample=cycled(0, 1)),
        _DEEPSTACK,
        _ROPE_PATTERN,
        k.FULL_ROPE,
        *k.SAME_SLIDING_HEADS,
    ],
    variants=[
        v.MOE,
        _NO_SHARED_EXPERT,
        v.LONGROPE,
        v.LONGROPE_SHORT,
        Variant(
            "no-rope",
            {_ROPE_PATTERN: cycled(False)},
            cannot_run=_NEEDS_POSITIONS,
        ),
    ],
    rotates=lambda block: block[_ROPE_PATTERN],
)
def granite_swa(model: ModelView) -> Iterator[Slot]:
    _require_deepstack(model)
    _require_fits(model, _ROPE_PATTERN)
    assume_granite(model)
    model.lacks_graph(not any(model[_ROPE_PATTERN]), _ROPE_PATTERN, _NEEDS_POSITIONS)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, output_bias=RARE)
        yield block.weight("attn_sinks", block.heads)
        if not model.experts:
            yield from b.gated_ffn(block, bias=RARE)
            continue
        yield from b.experts(block, block.ff, fusable=True)
        if shared := model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH]:
            yield block.weight("ffn_up_shexp", block.embd, 2 * shared)
            yield block.weight("ffn_down_shexp", shared, block.embd)
