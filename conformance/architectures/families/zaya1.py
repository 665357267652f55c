"""ZAYA1: convolved attention, and one expert for each token, picked by a small network."""

from collections.abc import Iterator

from .. import (
    ANY_WEIGHTS,
    RARE,
    REQUIRED,
    Block,
    ModelView,
    Slot,
    Use,
    architecture,
)
from .. import blocks as b
from .. import keys as k
from ..key import sized, u32

_ROUTER_SIZE = u32("router_hidden_size", sized(14, 64))


def _convolved_attention(block: Block) -> Iterator[Slot]:
    model, head = block.model, block.key_length
    # One value head holds the current token and the other the previous one.
    model.require(block[k.HEAD_COUNT_KV] == 2, k.HEAD_COUNT_KV, "2")
    model.require(block.value_length == head, k.VALUE_LENGTH, f"the key length, {head}")
    kernel, groups = model[k.SSM_CONV_KERNEL], block.heads + block.kv_heads
    yield from b.attention(block)
    yield b.convolution(block, "ssm_conv1d", kernel, groups * head)
    yield block.bias("ssm_conv1d", groups * head)
    yield b.convolution(block, "cca_conv_grp", head, head, groups, kernel, takes=ANY_WEIGHTS)
    yield block.bias("cca_conv_grp", groups * head)
    yield block.weight("cca_temp", block.kv_heads)


def _experts(block: Block) -> Iterator[Slot]:
    model, hidden = block.model, block.model[_ROUTER_SIZE]
    model.require(block[k.EXPERT_USED_COUNT] == 1, k.EXPERT_USED_COUNT, "1")
    yield b.router_weight(block, block.embd, hidden)
    yield block.bias("ffn_gate_inp", hidden)
    # Weighs the router state of the block before.
    yield block.weight("ffn_router_eda", hidden, need=REQUIRED if block.index else RARE)
    yield block.weight("ffn_router_norm", hidden)
    for name in ("ffn_router_fc1", "ffn_router_fc2"):
        yield from b.linear(block, name, hidden, hidden, bias=REQUIRED)
    # The router may also pick no expert.
    yield block.weight("ffn_router_out", hidden, model.experts + 1)
    yield block.bias("exp_probs_b", model.experts + 1)
    yield block.weight("ffn_gate_up_exps", block.embd, 2 * block.expert_ff, model.experts)
    yield block.weight("ffn_down_exps", block.expert_ff, block.embd, model.experts)


@architecture(
    "zaya1",
    keys=[
        k.RMS_EPSILON,
        k.SSM_CONV_KERNEL.but(sample=2, choices=(2,)),
        k.HEAD_COUNT_KV.but(use=Use.MINIMAL),
        *k.EXPERTS,
        k.EXPERT_USED_COUNT.but(sample=1, use=Use.MINIMAL),
        # The graph would divide the experts and the choice of none into equal groups, which the loader rules out.
        k.EXPERT_GROUP_COUNT.but(sample=1),
        k.EXPERT_FEED_FORWARD_LENGTH,
        _ROUTER_SIZE,
    ],
    tokenizer="gemma4",
    unread=("blk.0.ffn_router_eda.weight",),
)
def zaya1(model: ModelView) -> Iterator[Slot]:
    model.assume(model[k.EXPERT_GROUP_COUNT] <= 1, k.EXPERT_GROUP_COUNT, "at most 1")
    yield from b.embeddings(model)
    yield from b.norms(model, "res_scale_in", bias=REQUIRED)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm", "attn_res_scale_hs", "ffn_res_scale_hs")
        yield from b.norms(block, "attn_resid_scale", "ffn_resid_scale", bias=REQUIRED)
        yield from _convolved_attention(block)
        yield from _experts(block)
