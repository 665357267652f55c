"""RWKV 6 and 7, and the Qwen 2 models that were converted to them."""

from collections.abc import Iterator

from .. import (
    OPTIONAL,
    RARE,
    REQUIRED,
    TOLERATED,
    UNCHECKED,
    Block,
    Fill,
    ModelView,
    Need,
    Slot,
    Use,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from ..key import sized, u32

HEAD_SIZE = u32("wkv.head_size", sized(12, 32))
_TOKEN_SHIFT_COUNT = u32("token_shift_count", 1, 2)
# The graphs with a channel mix shift two states and the others one, and neither takes another count.
_TWO_SHIFTS = _TOKEN_SHIFT_COUNT.pinned()
_ONE_SHIFT = _TOKEN_SHIFT_COUNT.but(use=Use.MINIMAL)
_KEYS = (
    k.NORM_EPSILON.optional(0.0),
    k.RMS_EPSILON.optional(0.0),
    HEAD_SIZE,
    *k.NO_HEADS,
    k.HEAD_COUNT.but(sample=6, use=Use.ALL_KEYS),
)

_MIX_RANK = u32("time_mix_extra_dim", sized(7, 32))
_DECAY_EXTRA_RANK = u32("time_decay_extra_dim", sized(9, 64))
RESCALE_INTERVAL = u32("rescale_every_n_layers", 1, 0)
_KEYS_6 = (*_KEYS, _MIX_RANK, _DECAY_EXTRA_RANK, RESCALE_INTERVAL)

_DECAY_RANK = u32("attention.decay_lora_rank", sized(9, 64))
_ICLR_RANK = u32("attention.iclr_lora_rank", sized(7, 96))
_VALUE_RANK = u32("attention.value_residual_mix_lora_rank", sized(5, 32))
_GATE_RANK = u32("attention.gate_lora_rank", sized(11, 128), 0)
_KEYS_7 = (
    *_KEYS,
    *(_DECAY_RANK, _ICLR_RANK, _VALUE_RANK, _GATE_RANK),
    # The CPU kernel takes a head in whole steps of up to 64 floats.
    HEAD_SIZE.but(sample=64),
    k.EMBEDDING_LENGTH.but(sample=sized(64, 256)),
)


def _lerp(block: Block, name: str, count: int = 1, need: Need = REQUIRED) -> Slot:
    """How much of the previous token goes into each of `count` inputs."""
    return block.weight(name, block.embd, 1, 1, count, need=need, fill=Fill.NEAR_ZERO)


def _low_rank(block: Block, stem: str, rank: int, need: Need = REQUIRED) -> Iterator[Slot]:
    yield block.weight(f"time_mix_{stem}1", block.embd, rank, need=need)
    yield block.weight(f"time_mix_{stem}2", rank, block.embd, need=need)


def _layer_norm_embeddings(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=REQUIRED, norm_bias=REQUIRED)
    yield from b.norms(model, "token_embd_norm", bias=REQUIRED)


def _channel_mix(block: Block) -> Iterator[Slot]:
    yield _lerp(block, "channel_mix_lerp_k")
    yield block.weight("channel_mix_key", block.embd, block.ff)
    yield block.weight("channel_mix_value", block.ff, block.embd)


def _wkv_heads(model: ModelView) -> int:
    model.require(model[HEAD_SIZE], HEAD_SIZE, "above 0")
    return model.embd // model[HEAD_SIZE]


def _assume_one_shift(model: ModelView) -> None:
    model.assume(model[_ONE_SHIFT] == 1, _ONE_SHIFT, "1")


def _time_mix_6(block: Block, kv_width: int, *, first: Need, bias: Need | None = None) -> Iterator[Slot]:
    model, embd = block.model, block.embd
    yield block.weight("time_mix_w1", embd, 5 * model[_MIX_RANK])
    yield block.weight("time_mix_w2", model[_MIX_RANK], embd, 5)
    yield _lerp(block, "time_mix_lerp_x")
    yield block.weight("time_mix_first", model[HEAD_SIZE], _wkv_heads(model), need=first, fill=Fill.NEAR_ZERO)
    yield block.weight("time_mix_decay", embd, fill=Fill.LOG_OF_SLOW_DECAY)
    yield from _low_rank(block, "decay_w", model[_DECAY_EXTRA_RANK])
    for name, width in (("key", kv_width), ("value", kv_width), ("receptance", embd)):
        yield from b.linear(block, f"time_mix_{name}", embd, width, bias=bias)
    yield block.weight("time_mix_gate", embd, embd)
    yield block.weight("time_mix_output", embd, embd)


def _fused_or_separate_lerps(block: Block) -> Iterator[Slot]:
    """Older files have five tensors instead of the fused one. Where a file has both, the graph takes the fused one."""
    separate = block.chooses("separate-lerps", "time_mix_lerp_w.weight")
    yield _lerp(block, "time_mix_lerp_fused", 5, TOLERATED if separate else REQUIRED)
    used = separate and not block.has("time_mix_lerp_fused.weight")
    yield _lerp(block, "time_mix_lerp_w", need=REQUIRED if used else TOLERATED)
    for part in "kvrg":
        yield _lerp(block, f"time_mix_lerp_{part}", need=UNCHECKED if used else TOLERATED)


@architecture(
    "rwkv6",
    # With any other count of KV heads, the graph repeats keys that are already full width.
    keys=[*_KEYS_6, _TWO_SHIFTS, k.HEAD_COUNT_KV.but(sample=_wkv_heads, use=Use.ALL_KEYS)],
    tokenizer="rwkv",
)
def rwkv6(model: ModelView) -> Iterator[Slot]:
    heads, at_fault = _wkv_heads(model), k.HEAD_COUNT_KV if model.stored(k.HEAD_COUNT_KV) else k.HEAD_COUNT
    model.assume(set(model[k.HEAD_COUNT_KV]) <= {0, heads}, at_fault, f"0, or the {heads} heads of wkv.head_size")
    yield from _layer_norm_embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "attn_norm_2", "time_mix_ln", bias=REQUIRED)
        yield from _time_mix_6(block, block.embd, first=REQUIRED)
        yield from _fused_or_separate_lerps(block)
        yield from _channel_mix(block)
        yield _lerp(block, "channel_mix_lerp_r")
        yield block.weight("channel_mix_receptance", block.embd, block.embd)


@architecture("rwkv6qwen2", keys=[*_KEYS_6, _ONE_SHIFT, k.HEAD_COUNT_KV])
def rwkv6qwen2(model: ModelView) -> Iterator[Slot]:
    _assume_one_shift(model)
    is_grouped = model.kv_heads and model.kv_heads != _wkv_heads(model)
    kv_width = model.kv_heads * model[HEAD_SIZE] if is_grouped else model.embd
    yield from b.embeddings(model, output=REQUIRED, norm_bias=RARE)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        # With `time_mix_first` the graph is RWKV 6's, and needs a norm that this loader does not take.
        yield from _time_mix_6(block, kv_width, first=TOLERATED, bias=OPTIONAL)
        block.lacks_graph(block.has("time_mix_first.weight"), "time_mix_first.weight", "it needs RWKV 6's norm too")
        own = block[k.HEAD_COUNT_KV] == model.kv_heads
        model.assume(own, k.HEAD_COUNT_KV, f"that of block 0, {model.kv_heads}, in every block")
        yield _lerp(block, "time_mix_lerp_fused", 5)
        yield from b.gated_ffn(block)


def _time_mix_7(block: Block, *, gate: Need, lerps: int) -> Iterator[Slot]:
    model, embd = block.model, block.embd
    b.assume_divisor(model, HEAD_SIZE, embd, "the embedding length")
    model.assume(model[HEAD_SIZE] % 16 == 0, HEAD_SIZE, "a multiple of 16, the shortest step of a CPU kernel")
    # Block 0 has no earlier value to mix in; its unused tensors take the in-context learning rate's rank.
    value_rank = model[_VALUE_RANK if block.index else _ICLR_RANK]
    for stem, rank in (("w", model[_DECAY_RANK]), ("a", model[_ICLR_RANK]), ("v", value_rank)):
        yield block.weight(f"time_mix_{stem}0", embd, fill=Fill.NEAR_ZERO)
        yield from _low_rank(block, stem, rank)
    yield from _low_rank(block, "g", model[_GATE_RANK], gate)
    yield _lerp(block, "time_mix_lerp_fused", lerps)
    for name in ("k_k", "k_a", "r_k"):
        yield block.weight(f"time_mix_{name}", embd)
    for name in ("key", "value", "receptance", "output"):
        yield block.weight(f"time_mix_{name}", embd, embd)


@architecture(
    "rwkv7",
    keys=[*_KEYS_7, _TWO_SHIFTS, _GATE_RANK.but(use=Use.MINIMAL)],
    tokenizer="rwkv",
    unread=("blk.0.time_mix_v?.weight",),
)
def rwkv7(model: ModelView) -> Iterator[Slot]:
    yield from _layer_norm_embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "attn_norm_2", "time_mix_ln", bias=REQUIRED)
        yield from _time_mix_7(block, gate=REQUIRED, lerps=6)
        yield from _channel_mix(block)


@architecture("arwkv7", keys=[*_KEYS_7, _ONE_SHIFT], unread=("blk.0.time_mix_v?.weight",))
def arwkv7(model: ModelView) -> Iterator[Slot]:
    _assume_one_shift(model)
    yield from b.embeddings(model, output=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        # The sixth lerp is the gate's. The loader takes either count, and the graph only the one that fits.
        gated = block.measure("time_mix_lerp_fused.weight", 3, 6 if model[_GATE_RANK] else 5) != 5
        yield from _time_mix_7(block, gate=UNCHECKED if gated else TOLERATED, lerps=6 if gated else 5)
        yield from b.norms(block, "time_mix_ln", need=OPTIONAL, bias=OPTIONAL)
        yield from b.gated_ffn(block)
