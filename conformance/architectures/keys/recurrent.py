"""Keys of state-space and linear-attention blocks."""

from ..key import Ints, Key, Use, cycled, f32, flag_array, periodic, sized, u32
from ..view import ModelView
from .common import HEAD_COUNT_KV

SSM_CONV_KERNEL = u32("ssm.conv_kernel", sized(3, 4))
SSM_INNER_SIZE = u32("ssm.inner_size", sized(96, 512))
SSM_STATE_SIZE = u32("ssm.state_size", sized(10, 32))
SSM_TIME_STEP_RANK = u32("ssm.time_step_rank", sized(6, 8))
SSM_GROUP_COUNT = u32("ssm.group_count", sized(2, 4))
SSM = (SSM_CONV_KERNEL, SSM_INNER_SIZE, SSM_STATE_SIZE, SSM_TIME_STEP_RANK, SSM_GROUP_COUNT)

KDA_HEAD_DIM = u32("kda.head_dim", sized(10, 32))
KDA_GATE_LOWER_BOUND = f32("kda.gate_lower_bound", -5.0, float("-inf"))

RECURRENT_LAYERS = flag_array(
    "attention.recurrent_layers",
    cycled(0, 1),
    lambda model: periodic(model, model[FULL_ATTENTION_INTERVAL]),
    use=Use.NAMED,
)
# Written even in the minimal model, which would otherwise have no attention block.
FULL_ATTENTION_INTERVAL: Key[int] = u32(
    "full_attention_interval",
    2,
    4,
    use=Use.MINIMAL,
    when=lambda model: model.stored(RECURRENT_LAYERS) is None,
    spells=RECURRENT_LAYERS.name,
)

# Gated delta net: `time_step_rank` value heads and `group_count` key heads, each of `state_size`.
DELTA_NET = (
    *SSM,
    SSM_INNER_SIZE.but(sample=lambda model: model[SSM_STATE_SIZE] * model[SSM_TIME_STEP_RANK]),
    RECURRENT_LAYERS,
    FULL_ATTENTION_INTERVAL,
)

# A block without KV heads is recurrent.
RECURRENT_THEN_ATTENTION = HEAD_COUNT_KV.but(sample=cycled(0, 2), use=Use.MINIMAL)
# The same, where attention blocks and MTP blocks cache one latent.
RECURRENT_THEN_LATENT = HEAD_COUNT_KV.but(
    sample=lambda model: tuple(int(block.mtp or block.index > 0) for block in model.all_blocks), use=Use.MINIMAL
)


def _recurrent_by_interval(model: ModelView) -> Ints:
    interval = model[FULL_ATTENTION_INTERVAL]
    model.require(interval, FULL_ATTENTION_INTERVAL, "above 0")
    return tuple(int((index + 1) % interval != 0) for index in range(model.block_count))


# For loaders that need the array or the interval, and apply the interval to MTP blocks too.
REQUIRED_INTERVAL = (RECURRENT_LAYERS.optional(_recurrent_by_interval), FULL_ATTENTION_INTERVAL.mandatory())
