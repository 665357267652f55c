"""Dense and mixture-of-experts feed-forward networks."""

from collections.abc import Iterator

from .. import keys
from ..shape import Block
from ..slot import Need, Slot
from .layers import linear


def ffn(block: Block, width: int | None = None, *, bias: Need | None = None, suffix: str = "") -> Iterator[Slot]:
    width = block.ff if width is None else width
    yield from linear(block, f"ffn_up{suffix}", block.embd, width, bias=bias)
    yield from linear(block, f"ffn_down{suffix}", width, block.embd, bias=bias)


def gated_ffn(block: Block, width: int | None = None, *, bias: Need | None = None, suffix: str = "") -> Iterator[Slot]:
    width = block.ff if width is None else width
    yield from linear(block, f"ffn_gate{suffix}", block.embd, width, bias=bias)
    yield from ffn(block, width, bias=bias, suffix=suffix)


def shared_experts(block: Block, width: int) -> Iterator[Slot]:
    return gated_ffn(block, width, suffix="_shexp")


def router(block: Block, *, bias: Need | None = None) -> Iterator[Slot]:
    """`bias` is the one that shifts the selection of experts."""
    block.model.require(block.model.experts, keys.EXPERT_COUNT, "above 0")
    yield block.weight("ffn_gate_inp", block.embd, block.model.experts)
    if bias is not None:
        yield block.bias("exp_probs_b", block.model.experts, need=bias)


def gate_up_experts(block: Block, width: int, *, fusable: bool = False, embd: int | None = None) -> Iterator[Slot]:
    embd, count = block.embd if embd is None else embd, block.model.experts
    if fusable and block.chooses("fused-experts", "ffn_gate_up_exps.weight"):
        yield block.weight("ffn_gate_up_exps", embd, 2 * width, count)
    else:
        yield block.weight("ffn_gate_exps", embd, width, count)
        yield block.weight("ffn_up_exps", embd, width, count)


def experts(
    block: Block, width: int | None = None, *, fusable: bool = False, router_bias: Need | None = None
) -> Iterator[Slot]:
    """The router and the routed experts. `fusable` if gate and up may be one tensor."""
    width = block.expert_ff if width is None else width
    yield from router(block, bias=router_bias)
    yield from gate_up_experts(block, width, fusable=fusable)
    yield block.weight("ffn_down_exps", width, block.embd, block.model.experts)


def dense_or_routed(
    block: Block,
    width: int | None = None,
    *,
    router_bias: Need | None = None,
    fusable: bool = False,
    shared: int | None = None,
) -> Iterator[Slot]:
    """A leading dense block, or routed experts beside shared ones of `shared` width in all; 0 for none."""
    if block.index < block.model[keys.LEADING_DENSE_BLOCK_COUNT]:
        yield from gated_ffn(block)
        return
    width = block.expert_ff if width is None else width
    yield from experts(block, width, fusable=fusable, router_bias=router_bias)
    if shared != 0:
        yield from shared_experts(block, shared or width * block.model[keys.EXPERT_SHARED_COUNT])
