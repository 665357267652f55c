"""HRM-Text and Nanbeige, which run the same blocks several times."""

from collections.abc import Iterator

from .. import Block, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, flag, u32

STACK = u32("hrm.layers_per_stack", 1)
HIGH_CYCLES = u32("hrm.h_cycles", 2)
LOW_CYCLES = u32("hrm.l_cycles", 3)


def _unrolled_blocks(model: ModelView) -> int:
    """Each high cycle runs the low stack for its cycles, then the high stack once."""
    return model[STACK] * model[HIGH_CYCLES] * (model[LOW_CYCLES] + 1)


def _hrm_block(block: Block) -> Iterator[Slot]:
    yield from b.attention(block)
    yield block.weight("attn_gate", block.embd, block.heads * block.key_length)
    yield from b.gated_ffn(block)


@architecture(
    "hrm_text",
    keys=[
        k.RMS_EPSILON,
        k.BLOCK_COUNT.but(sample=_unrolled_blocks),
        k.EMBEDDING_SCALE,
        STACK,
        HIGH_CYCLES,
        LOW_CYCLES,
        flag("hrm.prefix_lm", True, False),
    ],
    variants=[Variant("deep-stacks", {STACK: 2, LOW_CYCLES: 1})],
    unread=("*.attn_gate.scale", "*.ffn_*.scale"),
)
def hrm_text(model: ModelView) -> Iterator[Slot]:
    for key in (STACK, HIGH_CYCLES, LOW_CYCLES):
        model.require(model[key], key, "above 0")
    blocks = _unrolled_blocks(model)
    model.require(model.main_block_count == blocks, k.BLOCK_COUNT, f"{blocks}, one for each block of each cycle")
    yield model.weight("token_embd", model.embd, model.vocab)
    yield from b.output_head(model)
    yield model.tensor("hrm.z_l_init", model.embd)
    yield from b.looped(model, _hrm_block, 2 * model[STACK], blocks)


LOOPS = u32("num_loops", 3, 1, use=Use.NAMED)
SKIP_NORM = flag("skip_loop_final_norm", True, False, use=Use.NAMED)


def _loop_blocks(model: ModelView) -> range:
    """The loader multiplies the block count, so that each pass has its own cache."""
    return range(model.main_block_count * model[LOOPS] if model[LOOPS] > 1 else model.block_count)


def _nanbeige_block(block: Block) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.attention(block)
    yield from b.gated_ffn(block)


@architecture(
    "nanbeige",
    keys=[k.RMS_EPSILON, LOOPS, SKIP_NORM],
    variants=[
        Variant("loops", {LOOPS: 3}),
        Variant("loops-without-norm", {LOOPS: 2, SKIP_NORM: True}),
        v.ALL_TENSORS.but({LOOPS: 2}, name="loops-all-tensors"),
    ],
    tokenizer="spm",
    getters={"n_layer": lambda model: len(_loop_blocks(model)) - model[k.NEXTN_PREDICT_LAYERS]},
    cache_blocks=_loop_blocks,
)
def nanbeige(model: ModelView) -> Iterator[Slot]:
    stored, loops = model.main_block_count, model[LOOPS]
    model.require(loops and stored * loops <= MAX_BLOCKS, LOOPS, f"above 0, and at most {MAX_BLOCKS} blocks in all")
    yield from b.embeddings(model)
    yield b.rope_frequencies(model)
    yield from b.looped(model, _nanbeige_block, stored, stored * loops)
