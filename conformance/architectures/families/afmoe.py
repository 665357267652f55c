"""AFMoE and Laguna: gated attention, optional sliding windows, and routed experts beside shared ones."""

from collections.abc import Iterator

from .. import REQUIRED, Block, ModelView, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import zero_means

_NEEDS_WINDOW = "the graph always takes a sliding-window cache"

_KEYS = (
    k.RMS_EPSILON,
    *k.ROUTED_AND_SHARED_EXPERTS,
    k.gating(k.SIGMOID),
    k.SLIDING_WINDOW.optional(0),
    *k.SAME_SLIDING_HEADS,
)


@architecture(
    "afmoe",
    keys=[*_KEYS, k.SLIDING_WINDOW.optional(0, use=Use.MINIMAL), *k.sliding_keys(4, when=k.has_window)],
    variants=[
        v.SLIDING_ARRAY,
        v.DEFAULT_PATTERN,
        v.NO_SHARED_EXPERTS,
        v.INHERITED_ROPE,
        Variant("no-window", {k.SLIDING_WINDOW: None}, cannot_run=_NEEDS_WINDOW),
    ],
)
def afmoe(model: ModelView) -> Iterator[Slot]:
    model.lacks_graph(not k.has_window(model), k.SLIDING_WINDOW, _NEEDS_WINDOW)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.norms(block, *b.SANDWICH_NORMS)
        yield from b.attention(block, qk_norm=REQUIRED)
        yield block.weight("attn_gate", block.embd, block.heads * block.key_length)
        yield from b.dense_or_routed(block, router_bias=REQUIRED, shared=block.expert_ff * model[k.EXPERT_SHARED_COUNT])


def _gate_width(block: Block) -> int:
    """One gate for each head or one for each element, as the tensor's own shape says."""
    name, per_head = "attn_gate.weight", block.heads
    per_element = per_head * block.model.key_length
    is_per_element = block.chooses("element-gate", name) and block.measure(name, 1, per_element) == per_element
    return per_element if is_per_element else per_head


@architecture(
    "laguna",
    keys=[
        *_KEYS,
        *k.sliding_keys(4, dense_first=True, when=k.has_window),
        k.LEADING_DENSE_BLOCK_COUNT.mandatory(),
        k.EXPERT_SHARED_COUNT.optional(1, sample=2),
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH.but(
            meaning=zero_means(lambda model: model.expert_ff * model[k.EXPERT_SHARED_COUNT])
        ),
        k.YARN_BETA_FAST,
        k.YARN_BETA_SLOW,
    ],
    variants=[
        v.DEFAULT_PATTERN,
        v.SLIDING_PERIOD,
        v.PER_LAYER_HEADS,
        v.YARN_BETAS,
    ],
    per_block=True,
)
def laguna(model: ModelView) -> Iterator[Slot]:
    """Only the numbers of heads are each block's own."""
    yield from b.embeddings(model)
    for block in model.blocks:
        queries = block.heads * model.key_length
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.qkv(block, queries, block.kv_heads * model.key_length, block.kv_heads * model.value_length)
        yield block.weight("attn_output", queries, block.embd)
        yield from b.norms(block, "attn_q_norm", "attn_k_norm", size=model.key_length)
        yield block.weight("attn_gate", block.embd, _gate_width(block))
        if block.index < model[k.LEADING_DENSE_BLOCK_COUNT]:
            yield from b.gated_ffn(block, model.ff)
        else:
            shared = model[k.EXPERT_SHARED_FEED_FORWARD_LENGTH]
            yield from b.dense_or_routed(block, model.expert_ff, router_bias=REQUIRED, shared=shared)
