"""MiMo V2 and Step 3.5: heads that vary by block, and blocks that are routed if they have a router."""

from collections.abc import Iterator

from .. import OPTIONAL, REQUIRED, Block, ModelView, Mtp, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..inventory import absent_parts
from ..key import MAX_BLOCKS, cycled, sized


def _attention(block: Block) -> Iterator[Slot]:
    """The query and the output take their head size from block 0; keys and values have their block's own."""
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.qkv(block, block.heads * block.model.key_length)
    yield block.weight("attn_output", block.heads * block.model.value_length, block.embd)


_KEYS = (
    k.RMS_EPSILON,
    *k.EXPERTS,
    k.EXPERT_FEED_FORWARD_LENGTH,
    k.SLIDING_WINDOW,
    k.SLIDING_WINDOW_PATTERN,
    k.ROPE_FREQ_BASE_SWA,
    *k.SAME_SLIDING_HEADS,
)
# The MTP graph takes a fused projection only.
_FUSED = (
    Variant("fused-qkv"),
    *(v.MTP, v.MTP_TWO_BLOCKS, v.MTP_MINIMAL, v.MTP_ALL_TENSORS, v.MTP_ONLY, v.ZERO_MAIN),
    v.MTP.but(v.PER_LAYER_HEADS.values, name="mtp-per-layer"),
    # As the converter writes it, with the final norm of an MTP block in `layer_output_norm`.
    v.MTP.but(name="mtp-layer-norm", exclude=("*nextn.shared_head_norm.weight",)),
)


@architecture(
    "mimo2",
    keys=[
        *_KEYS,
        k.VALUE_LENGTH.but(sample=sized(10, 32)),
        k.ATTENTION_VALUE_SCALE.but(meaning=lambda model, scale: 0.0 if scale == 1 else scale),
    ],
    variants=[v.PER_LAYER_HEADS, *(variant.but(layouts=("fused-qkv",)) for variant in _FUSED)],
    per_block=True,
    mtp=Mtp(drafts=MAX_BLOCKS),
    unread=("*.attn_*.bias",),
)
def mimo2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.all_blocks:
        yield from _attention(block)
        yield block.weight("attn_sinks", block.heads, need=OPTIONAL, uneven=not block.sliding)
        yield from b.routed_if_present(block, model.expert_ff, always_dense=block.mtp)
        yield from b.nextn(block)
        if block.mtp:
            # It stands in for the head's norm.
            norm = b.norms(block, "layer_output_norm", need=OPTIONAL)
            yield from b.unread(norm) if block.has("nextn.shared_head_norm.weight") else norm


def _rope_factors(model: ModelView) -> Iterator[Slot]:
    """One table serves all blocks, so it fits the longest rotation. Full blocks turn half of what the key says."""
    lengths = [block.rope_length if block.sliding else block.rope_length // 2 for block in model.blocks]
    if lengths:
        yield from (slot.but(shape=(max(lengths) // 2,)) for slot in b.rope_factors(model))


@architecture(
    "step35",
    keys=[
        *_KEYS,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH,
        k.EXPERT_WEIGHTS_SCALE,
        k.EXPERT_WEIGHTS_NORM,
        k.gating(k.SIGMOID),
        k.SWIGLU_CLAMP_EXP,
        k.SWIGLU_CLAMP_SHEXP,
    ],
    variants=[
        v.PER_LAYER_HEADS,
        v.LONGROPE,
        v.LONGROPE_SHORT,
        v.ALL_TENSORS.but({k.SLIDING_WINDOW_PATTERN: cycled(0, 1)}, name="full-first"),
    ],
    per_block=True,
    mtp=Mtp(drafts=MAX_BLOCKS),
)
def step35(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    is_halved = any(not block.sliding for block in model.blocks)
    model.assume(
        model[k.ROPE_DIMENSION_COUNT] // 2 % 2 == 0 or not is_halved, k.ROPE_DIMENSION_COUNT, "a multiple of 4"
    )
    yield from _rope_factors(model)
    for block in model.all_blocks:
        yield from _attention(block)
        yield from b.norms(block, "attn_q_norm", "attn_k_norm", size=model.key_length, need=OPTIONAL)
        yield block.weight("attn_gate", block.embd, block.heads, need=OPTIONAL)
        yield from b.routed_if_present(block, model.expert_ff, shared=model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH])
        yield from b.nextn(block)
    yield from b.output_head(model, need=OPTIONAL if "trunk" in absent_parts(model) else REQUIRED)
