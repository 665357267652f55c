"""State-space and linear-attention mixers."""

from collections.abc import Iterator, Mapping

from .. import keys
from ..slot import REQUIRED, Fill, Fusion, Need, Slot
from ..view import Block
from .attention import qkv
from .layers import convolution, with_unread_biases

_QKV_GATE = Fusion("attn_qkv_gate", ("attn_qkv", "attn_gate"))
_BETA_ALPHA = Fusion("ssm_beta_alpha", ("ssm_beta", "ssm_alpha"))


def mamba2_mixer(block: Block, *, conv_bias: Need = REQUIRED, norm: Need = REQUIRED) -> Iterator[Slot]:
    model = block.model
    inner, heads, groups = model[keys.SSM_INNER_SIZE], model[keys.SSM_TIME_STEP_RANK], model[keys.SSM_GROUP_COUNT]
    model.require(groups, keys.SSM_GROUP_COUNT, "above 0")
    convolved = inner + 2 * groups * model[keys.SSM_STATE_SIZE]
    yield block.weight("ssm_in", block.embd, inner + convolved + heads)
    yield convolution(block, "ssm_conv1d", model[keys.SSM_CONV_KERNEL], convolved)
    yield block.bias("ssm_conv1d", convolved, need=conv_bias)
    yield block.bias("ssm_dt", heads)
    yield block.tensor("ssm_a", 1, heads, fill=Fill.SLOW_DECAY)
    yield block.tensor("ssm_d", 1, heads, fill=Fill.NEAR_ONE)
    yield block.weight("ssm_norm", inner // groups, groups, need=norm)
    yield block.weight("ssm_out", inner, block.embd)


def delta_net(block: Block, *, fusable: bool = False, projections: Need = REQUIRED) -> Iterator[Slot]:
    """Gated delta net. `fusable` if QKV with the gate, and beta with alpha, may each be one tensor."""
    model, embd = block.model, block.embd
    head, value_heads = model[keys.SSM_STATE_SIZE], model[keys.SSM_TIME_STEP_RANK]
    values = head * value_heads
    convolved = 2 * head * model[keys.SSM_GROUP_COUNT] + values
    inner = f"state_size times time_step_rank, {values}"
    block.assume(model[keys.SSM_INNER_SIZE] == values, keys.SSM_INNER_SIZE, inner)
    if fusable and block.chooses("fused-delta-net", "attn_qkv_gate.weight"):
        yield block.weight("attn_qkv_gate", embd, convolved + values, fusion=_QKV_GATE)
    else:
        yield block.weight("attn_qkv", embd, convolved, need=projections, fusion=_QKV_GATE)
        yield block.weight("attn_gate", embd, values, need=projections, fusion=_QKV_GATE)
    if fusable and block.chooses("fused-delta-net", "ssm_beta_alpha.weight"):
        yield block.weight("ssm_beta_alpha", embd, 2 * value_heads, fusion=_BETA_ALPHA)
    else:
        yield block.weight("ssm_beta", embd, value_heads, fusion=_BETA_ALPHA)
        yield block.weight("ssm_alpha", embd, value_heads, fusion=_BETA_ALPHA)
    yield convolution(block, "ssm_conv1d", model[keys.SSM_CONV_KERNEL], convolved)
    yield block.bias("ssm_dt", value_heads)
    yield block.tensor("ssm_a", value_heads, fill=Fill.SLOW_DECAY)
    yield block.weight("ssm_norm", head)
    yield block.weight("ssm_out", values, embd)


def delta_attention(
    block: Block, *, full_rank: Mapping[str, str] | None = None, column_decay: bool = False
) -> Iterator[Slot]:
    """Kimi delta attention. `full_rank` names the one weight that replaces the pair of gate `f` or `g`."""
    embd, head = block.embd, block.model[keys.KDA_HEAD_DIM]
    inner = head * block.heads
    for part in "qkv":
        yield convolution(block, f"ssm_conv1d_{part}", block.model[keys.SSM_CONV_KERNEL], 1, inner)
    yield from with_unread_biases(qkv(block, inner, inner, inner))
    for gate in "fg":
        if full_rank and gate in full_rank:
            yield block.weight(full_rank[gate], embd, inner)
        else:
            yield block.weight(f"ssm_{gate}_a", embd, head)
            yield block.weight(f"ssm_{gate}_b", head, inner)
    yield block.weight("ssm_beta", embd, block.heads)
    yield block.tensor("ssm_a", *((1, block.heads) if column_decay else (block.heads,)), fill=Fill.SLOW_DECAY)
    yield block.bias("ssm_dt", inner)
    yield block.weight("ssm_norm", head)
    yield block.weight("attn_output", inner, embd)
