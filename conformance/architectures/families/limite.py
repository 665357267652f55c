"""Limite: value embeddings, and blocks whose input is a mix of earlier blocks' inputs."""

from collections.abc import Iterator

from ...container.values import ValueType
from .. import OPTIONAL, REQUIRED, Key, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, Floats, Form, Ints, f32, f32_array, list_of, sized, u32

TAP_COUNT = u32("mudd.tap_count", 2, 0)
_UNMIXED = -1


def _has_taps(model: ModelView) -> int:
    return model[TAP_COUNT]


def _tap_sample(model: ModelView) -> Ints:
    """Block 0 mixes nothing; the others mix their own input with earlier ones."""
    taps = range(model[TAP_COUNT])
    return tuple(max(block.index - tap, 0) if block.index else _UNMIXED for block in model.blocks for tap in taps)


def _every_tap(model: ModelView, listed: Ints) -> Ints:
    count = model.main_block_count * model[TAP_COUNT]
    model.require(max(count, model[TAP_COUNT]) <= MAX_BLOCKS, TAP_COUNT, f"at most {MAX_BLOCKS} over all blocks")
    model.require(len(listed) <= MAX_BLOCKS, TAPS, f"at most {MAX_BLOCKS} entries")
    return (*map(int, listed), *[_UNMIXED] * count)[:count]


def _active_cap(model: ModelView, cap: Floats) -> Floats:
    """A scale or temperature of 0 turns the cap off."""
    scale, _, temperature = cap
    return cap if scale and temperature else (0.0, 0.0, 0.0)


# The least length that a value is divided by.
XSA_EPSILON = f32("attention.xsa_epsilon", 5e-2, 0.0)
# At a real model's temperature and shift, a tiny one's logits would all be near one value.
LOGIT_CAP = f32_array(
    "final_logit_sigmoid_capping", (2.5, -0.5, 0.75), 0.0, form=Form.PADDED, length=3, meaning=_active_cap
)
_MIXER_WIDTH = u32("mudd.feed_forward_length", sized(14, 32), when=_has_taps)
TAPS: Key[Ints] = list_of(
    ValueType.I32,
    "mudd.tap_indices",
    _tap_sample,
    when=_has_taps,
    meaning=_every_tap,
    item_types=(ValueType.I32, ValueType.U32, ValueType.BOOL),
)


@architecture(
    "limite",
    keys=[
        k.RMS_EPSILON,
        *k.WINDOW,
        k.sliding_period(4),
        *k.SAME_SLIDING_HEADS,
        k.ATTENTION_SCALE.mandatory(),
        XSA_EPSILON,
        LOGIT_CAP,
        TAP_COUNT,
        _MIXER_WIDTH,
        TAPS,
    ],
    variants=[
        v.SLIDING_ARRAY,
        v.INHERITED_ROPE,
        v.MINIMAL.but({k.BLOCK_COUNT: 5}, name="default-pattern"),
        # The graph has a fused operation for exactly four.
        Variant("four-taps", {k.BLOCK_COUNT: 4, TAP_COUNT: 4}),
    ],
    rotates=b.if_sliding,
)
def limite(model: ModelView) -> Iterator[Slot]:
    embd, taps = model.embd, model[TAP_COUNT]
    yield model.weight("token_embd", embd, model.vocab)
    yield model.weight("value_embd", model.kv_heads * model.value_length, model.vocab)
    yield from b.output_head(model)
    for block in model.blocks:
        yield from b.attention(block)
        yield block.weight("attn_gate", embd, block.heads, need=OPTIONAL)
        yield block.weight("attn_ve_gate", embd, block.kv_heads, need=OPTIONAL, uneven=True)
        yield block.weight("attn_xsa_alpha", block.heads, need=OPTIONAL, uneven=True)
        yield block.weight("attn_resid_scale", 1)
        yield block.weight("ffn_resid_scale", 1)
        yield from b.gated_ffn(block)
        # The loader takes an unsigned entry's bits as a signed number.
        if taps and 0 <= model[TAPS][block.index * taps] < 1 << 31:
            reaches_back = all(0 <= tap <= block.index for tap in model[TAPS][block.index * taps :][:taps])
            model.assume(reaches_back, TAPS, f"blocks 0 to {block.index} for each tap of block {block.index}")
            yield block.weight("mudd_down", embd, model[_MIXER_WIDTH])
            yield from b.linear(block, "mudd_up", model[_MIXER_WIDTH], 2 * taps, bias=REQUIRED)
