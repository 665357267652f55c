"""PLaMo 2 and PLaMo 3. The converter adds each norm's offset to its weight."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys
from ... import forward as f
from ..state_space import convolved, scan
from .mamba import suffixless_norm

QK_EPSILON = f.Departure(
    "qk-norm-epsilon", "the target norms queries and keys with the file's epsilon, not with 1e-6", slight=True
)

_stack = partial(f.decoder, feed_forward=f.fused_gated_ffn, norm=suffixless_norm, wiring=f.sandwich_block)


def _mamba(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Mamba's projections with Mamba 2's heads. Each head's gate lies before its input."""
    size, both = block[keys.SSM_STATE_SIZE], f.per_head(block.linear("ssm_in", x), block[keys.SSM_TIME_STEP_RANK])
    gate, x = (half.reshape(len(both), -1) for half in np.split(both, 2, axis=-1))
    x = convolved(block, x)
    b, c, step = np.split(block.linear("ssm_x", x), [size, 2 * size], axis=-1)
    b, c = suffixless_norm(block, "ssm_b_norm", b), suffixless_norm(block, "ssm_c_norm", c)
    step = block.linear("ssm_dt", suffixless_norm(block, "ssm_dt_norm", step))
    return block.linear("ssm_out", scan(block, x, step, b, c) * f.silu(gate))


def _plamo2_mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.sizes.kv_heads:
        return _mamba(block, x)
    rope = f.rope_of(block, f.HALVES)
    # Where block 0 has no heads, the view follows the loader and has no RoPE length.
    rope = replace(rope, length=rope.length or block.sizes.key_length)
    norm = partial(f.rms_norm, epsilon=None if block.departs(QK_EPSILON) else 1e-6)
    return f.attention(block, x, rope=rope, qk_norm=norm, scale=block.sizes.value_length**-0.5)


@f.forward("plamo2", after="ml-explore/mlx-lm")
def plamo2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _stack(model, tokens, _plamo2_mixer)


@f.forward("plamo3", after="vllm-project/vllm")
def plamo3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
        return f.attention(block, x, rope=f.rope_of(block, f.HALVES, scaled=not block.sliding), qk_norm=f.rms_norm)

    return _stack(model, tokens, attention)
