"""PLaMo 2 and PLaMo 3."""

from collections.abc import Callable, Iterator

from .. import (
    Block,
    Fill,
    Key,
    ModelView,
    Slot,
    Variant,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import cycled


def _attention(block: Block) -> Iterator[Slot]:
    """Each block has its own head counts, and the head sizes of block 0."""
    key, value = block.model.key_length, block.model.value_length
    yield block.weight("attn_qkv", block.embd, block.heads * key + block.kv_heads * (key + value))
    yield block.weight("attn_output", block.heads * value, block.embd)


def _norms_and_ffn(block: Block, width: int) -> Iterator[Slot]:
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield block.tensor("post_attention_norm", block.embd)
    yield block.tensor("post_ffw_norm", block.embd)
    yield from b.fused_gate_ffn(block, width)


def _mixer(block: Block) -> Iterator[Slot]:
    model = block.model
    inner, state, heads = model[k.SSM_INNER_SIZE], model[k.SSM_STATE_SIZE], model[k.SSM_TIME_STEP_RANK]
    rank = max(64, block.embd // 16)
    yield block.weight("ssm_in", block.embd, 2 * inner)
    yield b.convolution(block, "ssm_conv1d", model[k.SSM_CONV_KERNEL], inner)
    yield block.weight("ssm_x", inner, rank + 2 * state)
    yield block.weight("ssm_dt", rank, heads)
    yield block.bias("ssm_dt", heads)
    yield block.tensor("ssm_a", heads, fill=Fill.SLOW_DECAY)
    yield block.tensor("ssm_d", heads)
    yield block.weight("ssm_out", inner, block.embd)
    yield block.tensor("ssm_dt_norm", rank)
    yield block.tensor("ssm_b_norm", state)
    yield block.tensor("ssm_c_norm", state)


def _early(length: Key[int]) -> Callable[[ModelView], int]:
    """Where block 0 has no heads, the loader reads a head size only after it has taken other defaults from it."""
    return lambda model: model[length] if model.heads else 0


@architecture(
    "plamo2",
    keys=[
        k.RMS_EPSILON,
        *k.SSM,
        # The graph takes no other value.
        k.SSM_GROUP_COUNT.but(sample=0),
        k.RECURRENT_THEN_ATTENTION,
        k.KEY_LENGTH.but(when=None),
        k.VALUE_LENGTH.but(when=None),
        k.KEY_LENGTH_SWA.optional(_early(k.KEY_LENGTH)),
        k.VALUE_LENGTH_SWA.optional(_early(k.VALUE_LENGTH)),
        k.ROPE_DIMENSION_COUNT.optional(_early(k.KEY_LENGTH)),
    ],
    variants=[
        Variant("per-layer", {k.BLOCK_COUNT: 3, k.HEAD_COUNT: (4, 4, 3), k.HEAD_COUNT_KV: (0, 2, 1)}),
        # As the converter writes them.
        Variant("headless-mixers", {k.HEAD_COUNT: cycled(0, 4)}),
    ],
    per_block=True,
    tokenizer="plamo2",
    rotates=lambda block: block.model.heads,
)
def plamo2(model: ModelView) -> Iterator[Slot]:
    model.assume(not model[k.SSM_GROUP_COUNT], k.SSM_GROUP_COUNT, "0")
    model.lacks_graph(not model.heads, k.HEAD_COUNT, "it takes the RoPE length for 0 where block 0 has no heads")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _norms_and_ffn(block, model.ff)
        if block.kv_heads:
            yield from _attention(block)
            yield block.weight("attn_q_norm", model.key_length, block.heads)
            yield block.weight("attn_k_norm", model.key_length, block.kv_heads)
        else:
            yield from _mixer(block)


@architecture(
    "plamo3",
    keys=[
        k.RMS_EPSILON,
        k.SLIDING_WINDOW.optional(0),
        k.sliding_period(8).but(when=k.has_window),
        k.ROPE_FREQ_BASE_SWA.but(when=k.has_window),
        *k.SAME_SLIDING_HEADS,
        k.YARN_TRUNCATE,
    ],
    variants=[
        v.PER_LAYER.but({k.HEAD_COUNT: cycled(4, 3)}),
        v.SLIDING_ARRAY,
        v.MINIMAL.but({k.SLIDING_WINDOW: 5, k.BLOCK_COUNT: 9}, name="default-pattern"),
        # As the converter writes a model with a long context.
        v.YARN.but(
            {k.YARN_TRUNCATE: False, k.ROPE_SCALING_ORIGINAL_CONTEXT: 64, k.SLIDING_WINDOW_PATTERN: 2}, name="yarn-ramp"
        ),
    ],
    per_block=True,
    tokenizer="plamo3",
)
def plamo3(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from _norms_and_ffn(block, block.ff)
        yield from _attention(block)
        yield from b.norms(block, "attn_q_norm", "attn_k_norm", size=model.key_length)
