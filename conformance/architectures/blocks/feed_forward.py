"""Dense and mixture-of-experts feed-forward networks."""

from collections.abc import Iterator

from .. import keys
from ..slot import OPTIONAL, RARE, REQUIRED, TOLERATED, UNCHECKED, Fill, Fusion, Need, Slot
from ..storage import ANY_WEIGHTS
from ..view import Block
from .layers import linear, with_need

_GATE_UP = Fusion("ffn_gate_up_exps", ("ffn_gate_exps", "ffn_up_exps"))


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


def router_weight(block: Block, inputs: int, outputs: int, *, need: Need = REQUIRED) -> Slot:
    """It stays F32, since a small error in it picks other experts. A block without one is dense."""
    return block.weight("ffn_gate_inp", inputs, outputs, need=need, full_precision=True, uneven=True)


def router(block: Block, *, bias: Need | None = None) -> Iterator[Slot]:
    """`bias` is the one that shifts the selection of experts."""
    block.model.require(block.model.experts, keys.EXPERT_COUNT, "above 0")
    yield router_weight(block, block.embd, block.model.experts)
    if bias is not None:
        yield block.bias("exp_probs_b", block.model.experts, need=bias)


def gate_up_experts(block: Block, width: int, *, fusable: bool = False, embd: int | None = None) -> Iterator[Slot]:
    embd, count = block.embd if embd is None else embd, block.model.experts
    if fusable and block.chooses("fused-experts", "ffn_gate_up_exps.weight"):
        yield block.weight("ffn_gate_up_exps", embd, 2 * width, count, fusion=_GATE_UP)
    else:
        yield block.weight("ffn_gate_exps", embd, width, count, fusion=_GATE_UP)
        yield block.weight("ffn_up_exps", embd, width, count, fusion=_GATE_UP)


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


def fused_gate_ffn(block: Block, width: int | None = None) -> Iterator[Slot]:
    """The gate is half of the up projection."""
    width = block.ff if width is None else width
    yield block.weight("ffn_up", block.embd, 2 * width)
    yield block.weight("ffn_down", width, block.embd)


def expert_width(block: Block) -> int:
    """The stated width, or else an even share of the dense width for each expert in use."""
    block.model.require(block.model.experts_used, keys.EXPERT_USED_COUNT, "above 0")
    return block.expert_ff or block.ff // block.model.experts_used


def unchecked_gate_experts(block: Block, width: int) -> Iterator[Slot]:
    """Routed experts, for loaders that do not insist on the gate."""
    for slot in experts(block, width):
        yield slot.but(need=UNCHECKED) if slot.local_name == "ffn_gate_exps.weight" else slot


def dense_or_experts(block: Block) -> Iterator[Slot]:
    """As Llama has it: experts in every block or in none, with the dense width of block 0."""
    model = block.model
    return unchecked_gate_experts(block, model.ff) if model.experts else gated_ffn(block, model.ff, bias=RARE)


def gated_shared_experts(block: Block, width: int) -> Iterator[Slot]:
    """Shared experts whose output has a gate of its own."""
    yield block.weight("ffn_gate_inp_shexp", block.embd, fill=Fill.MATRIX, takes=ANY_WEIGHTS)
    yield from shared_experts(block, width)


def routed_if_present(
    block: Block,
    width: int,
    *,
    shared: int | None = None,
    router_bias: str = "exp_probs_b.bias",
    fusable: bool = False,
    always_dense: bool = False,
) -> Iterator[Slot]:
    """The loader takes any of the dense and expert weights, and the graph picks by the router's presence.

    Tiny models open with one dense block.
    """
    model = block.model
    usually_dense = always_dense or block.index == 0 or not model.experts
    yield router_weight(block, block.embd, model.experts, need=TOLERATED if usually_dense else OPTIONAL)
    is_routed = block.has("ffn_gate_inp.weight") and not always_dense
    dense, routed = (TOLERATED, UNCHECKED) if is_routed else (UNCHECKED, TOLERATED)
    yield from with_need(dense, gated_ffn(block, model.ff))
    yield block.tensor(router_bias, model.experts, need=max(routed, OPTIONAL), fill=Fill.NEAR_ZERO)
    yield from with_need(routed, gate_up_experts(block, width, fusable=fusable))
    yield block.weight("ffn_down_exps", width, block.embd, model.experts, need=routed)
    if shared is not None:
        yield from with_need(routed if shared else TOLERATED, shared_experts(block, shared))


def latent_projections(block: Block) -> Iterator[Slot]:
    """Into the narrower space in which the experts work, and back."""
    latent = block.model[keys.MOE_LATENT_SIZE]
    yield block.weight("ffn_latent_down", block.embd, latent)
    yield block.weight("ffn_latent_up", latent, block.embd)


def latent_experts(block: Block, width: int, *, router_bias: Need | None = None) -> Iterator[Slot]:
    latent = block.model[keys.MOE_LATENT_SIZE]
    yield from router(block, bias=router_bias)
    yield from latent_projections(block)
    yield from gate_up_experts(block, width, embd=latent)
    yield block.weight("ffn_down_exps", width, latent, block.model.experts)
