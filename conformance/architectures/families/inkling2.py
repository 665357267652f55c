"""Inkling 2, with relative positions and short convolutions, and its looped form."""

import math
from collections.abc import Iterator

from .. import ANY_FLOAT, F32_ONLY, OPTIONAL, Block, Fill, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import MAX_BLOCKS, cycled, f32, flag, sized, u32

_INT32_MAX = (1 << 31) - 1
_UINT32_MAX = (1 << 32) - 1

# Rows of the embedding and of the output head, which may be more than there are tokens.
_ROWS = k.STATED_VOCAB_SIZE.mandatory()
_TOKEN_COUNT = u32("vocab_size_unpadded", lambda model: model.vocab)
RESIDUAL_SPAN = u32("attn_res.block_size", 2)
_KERNEL = u32("shortconv.l_cache", 3)
_RELATIVE_LENGTH = u32("attention.relative_length", sized(10, 32))
_RELATIVE_EXTENT = u32("attention.relative_extent", 9)
LOG_FLOOR = u32("attention.log_scale_floor", 7)
LOG_ALPHA = f32("attention.log_scale_alpha", 0.125)
QK_CLIP = f32("attention.qk_clip", 6.0)
RELATIVE_CLIP = f32("attention.relative_clip", 2.5)
GATE_CAP = f32("activation.situ_beta", 4.0)
UP_CAP = f32("activation.situ_linear_beta", 12.0)
_POSITIVE = (k.RMS_EPSILON, QK_CLIP, RELATIVE_CLIP, GATE_CAP, UP_CAP)
_KEYS = (
    k.RMS_EPSILON,
    *k.WINDOW,
    *_POSITIVE,
    *(_ROWS, _TOKEN_COUNT, RESIDUAL_SPAN, _KERNEL, _RELATIVE_LENGTH, _RELATIVE_EXTENT, LOG_FLOOR, LOG_ALPHA),
    *k.EXPERTS,
    k.EXPERT_FEED_FORWARD_LENGTH,
    k.EXPERT_WEIGHTS_SCALE,
    k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
)
_VARIANTS = (
    Variant("padded-vocabulary", {_ROWS: lambda model: model.vocab + 11}),
    v.PER_LAYER_EXPERTS.but({k.HEAD_COUNT: cycled(4, 3), k.HEAD_COUNT_KV: cycled(2, 1)}),
    Variant("per-layer-expert-count", {k.EXPERT_USED_COUNT: cycled(3, 2)}),
)


def _require_hparams(model: ModelView) -> None:
    b.require_window(model, model.main_block_count)
    for count in (RESIDUAL_SPAN, _RELATIVE_LENGTH, LOG_FLOOR, _TOKEN_COUNT):
        model.require(model[count], count, "above 0")
    for span in (_RELATIVE_EXTENT, k.SLIDING_WINDOW):
        model.require(0 < model[span] <= _INT32_MAX, span, f"1 to {_INT32_MAX}")
    for key in _POSITIVE:
        model.require(0 < model[key] < math.inf, key, "finite and above 0")
    model.require(0 <= model[LOG_ALPHA] < math.inf, LOG_ALPHA, "finite and not negative")
    model.require(2 <= model[_KERNEL] <= 64, _KERNEL, "2 to 64")
    model.require(model[_TOKEN_COUNT] == model.vocab, _TOKEN_COUNT, f"the number of tokens, {model.vocab}")
    model.require(model[_ROWS] >= model.vocab, _ROWS, f"at least the number of tokens, {model.vocab}")


def _require_block(block: Block) -> None:
    model = block.model
    model.require(block.kv_heads and block.heads % block.kv_heads == 0, k.HEAD_COUNT_KV, "a divisor of head_count")
    if block.sliding:
        b.require_square_heads(model, k.KEY_LENGTH_SWA, k.VALUE_LENGTH_SWA)
    else:
        b.require_square_heads(model)
    for key in (k.EXPERT_USED_COUNT, k.EXPERT_FEED_FORWARD_LENGTH):
        model.require(block[key], key, "above 0 in every block")
    state = 2 * (block.kv_heads * block.key_length + block.embd) * (model[_KERNEL] - 1)
    model.require(state <= _UINT32_MAX, _KERNEL, f"a convolution state of at most {_UINT32_MAX} elements")


def _attention(block: Block) -> Iterator[Slot]:
    model, embd, heads = block.model, block.embd, block.heads
    kernel, relative = model[_KERNEL], model[_RELATIVE_LENGTH]
    yield from b.separate_attention(block)
    yield block.weight("attn_gate", embd, heads * block.key_length)
    yield block.weight("attn_q_clip", block.key_length, heads, fill=Fill.NEAR_ONE, full_precision=True)
    yield block.weight("attn_sink_proj", embd, heads)
    yield block.weight("attn_rel", embd, relative * heads)
    extent = model[k.SLIDING_WINDOW if block.sliding else _RELATIVE_EXTENT]
    yield block.weight("attn_rel_bias", relative, extent, full_precision=True, takes=F32_ONLY)
    yield block.weight("attn_rel_clip", relative, heads, fill=Fill.NEAR_ONE, full_precision=True)
    yield from (b.convolution(block, f"attn_{part}_conv", kernel, block.kv_heads * block.key_length) for part in "kv")
    yield b.convolution(block, "attn_post_conv", kernel, embd)
    if block.sliding:
        yield from b.norms(block, "attn_norm")
    else:
        yield from b.norms(block, "attn_q_inp_norm", "attn_k_inp_norm", "attn_v_inp_norm")
        for part in "kv":
            # Tiny models keep the projection in F32, though llama-quantize does not.
            yield block.weight(f"attn_{part}_conv_proj", embd, kernel * block.kv_heads, full_precision=True)
    if block.index:
        yield block.weight("attn_res_query", embd, 1 if block.sliding else 3, full_precision=True, takes=ANY_FLOAT)


@architecture(
    "inkling2",
    keys=[*_KEYS, k.BLOCK_COUNT.but(sample=3)],
    variants=_VARIANTS,
    per_block=True,
    rotates=b.never,
    per_block_experts=True,
)
def inkling2(model: ModelView) -> Iterator[Slot]:
    _require_hparams(model)
    embd = model.embd
    yield from (model.weight(name, embd, model[_ROWS]) for name in ("token_embd", "output"))
    yield from b.norms(model, "token_embd_norm", "output_norm")
    yield model.weight("output_res_query", embd, fill=Fill.MATRIX, takes=ANY_FLOAT)
    for block in model.blocks:
        _require_block(block)
        yield from _attention(block)
        yield from b.norms(block, "ffn_norm")
        yield block.weight("ffn_res_query", embd, fill=Fill.MATRIX, takes=ANY_FLOAT)
        yield from b.router(block, bias=OPTIONAL)
        yield block.weight("ffn_gate_up_exps", embd, 2 * block.expert_ff, model.experts)
        yield block.weight("ffn_down_exps", block.expert_ff, embd, model.experts)
        yield b.convolution(block, "ffn_post_conv", model[_KERNEL], embd)


START = u32("loop.start", 2)
END = u32("loop.end", 4)
PASSES = u32("loop.count", 3)
_GATE_RANK = u32("loop.gate_rank", sized(6, 32))
_VARYING = flag("loop.varying", True, False, use=Use.ALL_KEYS)


# A message query has a choice only if the looped blocks make several streams.
_SHORT_SPANS = Variant("short-spans", {RESIDUAL_SPAN: 1})
# Rounding sends some tokens to other experts, and the convolutions and later passes carry that to most positions.
_UNROUTED_Q8_0 = v.Q8_0.but({k.EXPERT_USED_COUNT: lambda model: model.experts})


def _unrolled_blocks(model: ModelView) -> int:
    """Each further pass over the blocks from `loop.start` to `loop.end` has its own cache."""
    return model.main_block_count + (model[PASSES] - 1) * (model[END] - model[START])


def _require_loop(model: ModelView) -> None:
    span, blocks, fewest = model[RESIDUAL_SPAN], model.main_block_count, 1 if model[_VARYING] else 2
    model.require(blocks == model.block_count, k.NEXTN_PREDICT_LAYERS, "0")
    model.require(model[_GATE_RANK], _GATE_RANK, "above 0")
    model.require(model[PASSES] >= fewest, PASSES, f"at least {fewest}")
    model.require(model[START], START, "above 0")
    model.require(model[START] < model[END] <= blocks, END, f"above loop.start, and at most {blocks}")
    for bound in (START, END):
        model.require(model[bound] % span == 0, bound, f"a multiple of attn_res.block_size, {span}")
    model.require(_unrolled_blocks(model) <= MAX_BLOCKS, PASSES, f"at most {MAX_BLOCKS} blocks in all")


@architecture(
    "inkling2_loop",
    keys=[*_KEYS, k.BLOCK_COUNT.but(sample=5), START, END, PASSES, _GATE_RANK, _VARYING],
    variants=[*_VARIANTS, Variant("one-pass", {PASSES: 1, _VARYING: True}), _UNROUTED_Q8_0, _SHORT_SPANS],
    per_block=True,
    getters={"n_layer": _unrolled_blocks},
    cache_blocks=lambda model: range(_unrolled_blocks(model)),
    rotates=b.never,
    per_block_experts=True,
)
def inkling2_loop(model: ModelView) -> Iterator[Slot]:
    yield from inkling2(model)
    _require_loop(model)
    embd, rank, controls = model.embd, model[_GATE_RANK], ("q", "k", "v", "ffn")
    for block in model.blocks[model[START] : model[END]]:
        yield block.weight("loop_msg_query", embd, len(controls), full_precision=True, takes=ANY_FLOAT)
        for control in controls:
            yield block.weight(f"loop_{control}_ctrl_down", 2 * embd, rank)
            yield block.weight(f"loop_{control}_ctrl_gain", rank, embd)
            yield block.weight(f"loop_{control}_ctrl_forget", rank, embd)
