"""Mamba, and Jamba and Falcon-H1, which add attention to it."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    RARE,
    REQUIRED,
    UNCHECKED,
    Block,
    Fill,
    ModelView,
    Slot,
    Use,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import flag

NORMS_STEP_B_C = flag("ssm.dt_b_c_rms", True, False)
_MAMBA1_KEYS = (k.SSM_CONV_KERNEL, k.SSM_INNER_SIZE, k.SSM_STATE_SIZE, k.SSM_TIME_STEP_RANK)


def _mamba1_mixer(block: Block) -> Iterator[Slot]:
    model = block.model
    inner, state, rank = model[k.SSM_INNER_SIZE], model[k.SSM_STATE_SIZE], model[k.SSM_TIME_STEP_RANK]
    yield block.weight("ssm_in", block.embd, 2 * inner)
    yield b.convolution(block, "ssm_conv1d", model[k.SSM_CONV_KERNEL], inner)
    yield block.bias("ssm_conv1d", inner)
    yield block.weight("ssm_x", inner, rank + 2 * state)
    yield from b.linear(block, "ssm_dt", rank, inner, bias=REQUIRED)
    yield block.tensor("ssm_a", state, inner, fill=Fill.SLOW_DECAY)
    yield block.tensor("ssm_d", inner)
    yield block.weight("ssm_out", inner, block.embd)


@architecture("mamba", keys=[k.RMS_EPSILON, *_MAMBA1_KEYS, NORMS_STEP_B_C, *k.NO_HEADS])
def mamba(model: ModelView) -> Iterator[Slot]:
    b.require_double_expansion(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm")
        yield from _mamba1_mixer(block)


@architecture("mamba2", keys=[k.RMS_EPSILON, *k.SSM, *k.NO_HEADS], variants=v.ENCODINGS)
def mamba2(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm")
        yield from b.mamba2_mixer(block)


@architecture(
    "jamba",
    keys=[
        k.RMS_EPSILON,
        *_MAMBA1_KEYS,
        k.RECURRENT_THEN_ATTENTION,
        *k.HEADS_FILL_EMBEDDING,
        k.EXPERT_COUNT.but(use=Use.PLAIN),
        k.EXPERT_USED_COUNT.but(use=Use.PLAIN),
    ],
    variants=[
        Variant("alternating-experts", exclude=("blk.0.ffn_gate_inp.weight",)),
        Variant("per-layer", {k.BLOCK_COUNT: 3, k.HEAD_COUNT_KV: (0, 2, 1), **dict.fromkeys(k.EXPERTS)}),
    ],
    per_block=True,
    tokenizer="spm",
    rotates=b.never,
)
def jamba(model: ModelView) -> Iterator[Slot]:
    b.require_double_expansion(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        if block.kv_heads:
            yield from b.square_attention(block)
        else:
            yield from _mamba1_mixer(block)
            yield block.weight("ssm_dt_norm", model[k.SSM_TIME_STEP_RANK])
            yield from b.norms(block, "ssm_b_norm", "ssm_c_norm", size=model[k.SSM_STATE_SIZE])
        # No key says which blocks have experts: those with a router do.
        if model.experts:
            yield from b.with_need(OPTIONAL, b.router(block))
        routed = model.experts and block.has("ffn_gate_inp.weight")
        yield from b.experts(block, model.ff) if routed else b.gated_ffn(block, model.ff)


@architecture("falcon-h1", keys=[k.RMS_EPSILON, *k.SSM], unread=("*.attn_output.bias",))
def falcon_h1(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield b.rope_frequencies(model)
        yield from b.norms(block, "attn_norm")
        yield from b.mamba2_mixer(block, conv_bias=UNCHECKED, norm=OPTIONAL)
        yield from b.attention(block, output_bias=RARE)
        yield block.tensor("ffn_norm", block.embd)
        yield from b.gated_ffn(block, bias=RARE)
