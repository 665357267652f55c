"""Granite Switch: LoRA adapters that tokens in the input switch on."""

from collections.abc import Iterator

from ...container.values import ValueType
from .. import ANY_WEIGHTS, Key, ModelView, Slot, Variant, architecture
from .. import blocks as b
from .. import keys as k
from ..key import MAX_BLOCKS, Ints, f32, list_of, sized, u32
from .granite import KEYS, NO_ROPE, USES_ROPE, assume_granite, uses_rope


def _stated(model: ModelView, key: Key[int]) -> int:
    """A count as the file has it, before the router block is added."""
    value: int = key.effective(model, model.stored(key))
    return value


def _with_router_block(model: ModelView, count: int) -> int:
    model.require(0 < count <= MAX_BLOCKS, k.BLOCK_COUNT, f"1 to {MAX_BLOCKS}")
    main = count - _stated(model, k.NEXTN_PREDICT_LAYERS)
    model.require(main >= 0, k.NEXTN_PREDICT_LAYERS, f"at most block_count, {count}")
    model.require(main < MAX_BLOCKS, k.BLOCK_COUNT, f"below {MAX_BLOCKS}")
    return main + 1


class _PerStatedBlock(Key[Ints]):
    """A per-layer key that the loader reads before it adds the router block."""

    def item_count(self, model: ModelView) -> int:
        # No more than the loader's array holds; a larger block count is a fault of its own.
        return min(_stated(model, k.BLOCK_COUNT), MAX_BLOCKS)


def _with_router_entry(key: Key[Ints], entry: int) -> Key[Ints]:
    return _PerStatedBlock(**vars(key)).but(meaning=lambda model, items: (*items[: model.main_block_count], entry))


# The loader puts one block for the adapter router after the main ones, in place of any MTP blocks, and counts it as
# one. So a file means the same whether or not it counts that block itself.
_ROUTER_BLOCK = (
    k.BLOCK_COUNT.but(meaning=_with_router_block),
    k.NEXTN_PREDICT_LAYERS.but(meaning=lambda model, count: 1),
    _with_router_entry(k.HEAD_COUNT, 1),
    _with_router_entry(k.HEAD_COUNT_KV, 1),
    _with_router_entry(k.FEED_FORWARD_LENGTH, 0),
    _with_router_entry(k.EXPERT_USED_COUNT, 0),
)

_ADAPTER_LIMIT = 4096
_ADAPTER_COUNT = u32("adapters.count", 2)
_ADAPTER_RANK = u32("adapters.lora_rank", sized(5, 32))
ROUTER_GAIN = f32("adapters.router_gain", 12.0, 15.0)
# Each of the two probes holds one of these tokens, so both adapters are switched on.
ACTIVATING_TOKENS = list_of(ValueType.I32, "adapters.token_ids_activate", (194, 7))
SUBSTITUTE_TOKENS = list_of(ValueType.I32, "adapters.token_ids_substitute", (30, 31))


def _require_adapters(model: ModelView) -> None:
    for size in (_ADAPTER_COUNT, _ADAPTER_RANK):
        model.require(model[size] <= _ADAPTER_LIMIT, size, f"at most {_ADAPTER_LIMIT}")
    count = model[_ADAPTER_COUNT]
    for tokens in (ACTIVATING_TOKENS, SUBSTITUTE_TOKENS):
        model.require(len(model[tokens]) == count, tokens, f"one token for each of the {count} adapters")
    # Of the adapters that share an activating token, only the last one's substitute is kept.
    substitutes = dict(zip(model[ACTIVATING_TOKENS], model[SUBSTITUTE_TOKENS], strict=True)).values()
    in_range = all(0 <= token < model.vocab for token in substitutes)
    model.require(in_range, SUBSTITUTE_TOKENS, f"token ids below {model.vocab}")


@architecture(
    "graniteswitch",
    keys=[
        *KEYS,
        *_ROUTER_BLOCK,
        USES_ROPE,
        k.FULL_ROPE,
        _ADAPTER_COUNT,
        _ADAPTER_RANK,
        ROUTER_GAIN,
        ACTIVATING_TOKENS,
        SUBSTITUTE_TOKENS,
    ],
    # With a low gain, the other tokens outweigh the control token before a probe ends.
    variants=[NO_ROPE, Variant("low-gain", {ROUTER_GAIN: 1.25})],
    unread=("blk.*.scale",),
    rotates=uses_rope,
)
def graniteswitch(model: ModelView) -> Iterator[Slot]:
    assume_granite(model)
    _require_adapters(model)
    embd, q, kv = model.embd, model.heads * model.key_length, model.kv_heads * model.key_length
    adapted = {
        "attn_q": (embd, q),
        "attn_k": (embd, kv),
        "attn_v": (embd, kv),
        "attn_output": (q, embd),
        "ffn_gate": (embd, model.ff),
        "ffn_up": (embd, model.ff),
        "ffn_down": (model.ff, embd),
    }
    # The first of the stacked adapters stands for the base model.
    rank, stacked = model[_ADAPTER_RANK], model[_ADAPTER_COUNT] + 1
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield block.weight("attn_qkv", embd, q + 2 * kv)
        yield block.weight("attn_output", q, embd)
        yield from b.gated_ffn(block)
        for name, (inputs, outputs) in adapted.items():
            yield block.tensor(f"{name}.lora_a", inputs, rank, stacked, takes=ANY_WEIGHTS)
            yield block.tensor(f"{name}.lora_b", rank, outputs, stacked, takes=ANY_WEIGHTS)
