"""The selective state-space layers of Mamba and Mamba 2."""

import numpy as np

from ...architectures import keys
from .arrays import Array
from .attention import per_head
from .convolution import causal_convolution
from .norms import Norm, rms_norm
from .operations import silu, softplus
from .weights import Weights


def mamba(block: Weights, x: Array, norm: Norm | None = None) -> Array:
    """Each channel is a head of its own. `norm` is over the step, B and C, as in Jamba and FalconMamba."""
    rank, state_size = block[keys.SSM_TIME_STEP_RANK], block[keys.SSM_STATE_SIZE]
    x, gate = np.split(block.linear("ssm_in", x), 2, axis=-1)
    x = convolved(block, x)
    step, b, c = np.split(block.linear("ssm_x", x), [rank, rank + state_size], axis=-1)
    if norm:
        step, b, c = norm(block, "ssm_dt_norm", step), norm(block, "ssm_b_norm", b), norm(block, "ssm_c_norm", c)
    return block.linear("ssm_out", scan(block, x, block.linear("ssm_dt", step), b, c) * silu(gate))


def mamba2(block: Weights, x: Array, *, epsilon: float | None = None) -> Array:
    """`epsilon` is that of the norm over each group's gated output, where the block has that norm."""
    inner, groups = block[keys.SSM_INNER_SIZE], block[keys.SSM_GROUP_COUNT]
    gate, xbc, step = np.split(block.linear("ssm_in", x), [inner, -block[keys.SSM_TIME_STEP_RANK]], axis=-1)
    x, b, c = np.split(convolved(block, xbc), [inner, inner + groups * block[keys.SSM_STATE_SIZE]], axis=-1)
    y: Array = scan(block, x, step + block.tensor("ssm_dt.bias"), b, c, groups) * silu(gate)
    if block.has("ssm_norm"):
        y = rms_norm(block, "ssm_norm", per_head(y, groups), epsilon).reshape(y.shape)
    return block.linear("ssm_out", y)


def convolved(block: Weights, x: Array) -> Array:
    return silu(causal_convolution(x, block.weight("ssm_conv1d")) + block.optional("ssm_conv1d.bias", 0.0))


def scan(block: Weights, x: Array, step: Array, b: Array, c: Array, groups: int = 1) -> Array:
    """The recurrence `h = exp(step A) h + step B x`, read out as `C h + D x`.

    `step` has a column for each head, and is taken before its softplus. Neighbouring heads share a group's B and C.
    """
    heads = step.shape[1]
    # The state is [group, head of the group, element of the head, element of B].
    a, d = block.tensor("ssm_a").reshape(groups, heads // groups, 1, -1), block.tensor("ssm_d").reshape(heads, 1)
    steps = softplus(step).reshape(len(x), groups, -1, 1, 1)
    inputs = x.reshape(len(x), groups, heads // groups, -1, 1)
    b, c = b.reshape(len(x), groups, 1, 1, -1), c.reshape(len(x), groups, 1, -1, 1)
    state, y = np.zeros(()), np.empty_like(inputs)
    for t in range(len(x)):
        state = np.exp(steps[t] * a) * state + steps[t] * inputs[t] * b[t]
        y[t] = state @ c[t]
    return (per_head(y, heads) + d * per_head(x, heads)).reshape(x.shape)
