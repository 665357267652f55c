"""Keys of mixture-of-experts blocks."""

from ..key import Key, Use, f32, f32_array, flag, sized, u32, u32_array, zero_means
from .common import EXPERT_COUNT, EXPERT_USED_COUNT, RMS_EPSILON, SAME_SLIDING_HEADS
from .window import WINDOW

SOFTMAX, SIGMOID, SOFTMAX_OF_CHOSEN, SQRT_SOFTPLUS = 1, 2, 3, 4

# For architectures that always have experts.
EXPERTS = (EXPERT_COUNT.but(use=Use.MINIMAL), EXPERT_USED_COUNT.but(use=Use.MINIMAL))

EXPERT_FEED_FORWARD_LENGTH = u32_array("expert_feed_forward_length", sized(20, 96))
EXPERT_SHARED_FEED_FORWARD_LENGTH = u32("expert_shared_feed_forward_length", sized(36, 160), 0)
EXPERT_SHARED_COUNT = u32("expert_shared_count", sized(2, 1))
LEADING_DENSE_BLOCK_COUNT = u32("leading_dense_block_count", 1, 0)
EXPERT_WEIGHTS_SCALE = f32("expert_weights_scale", 2.5, 0.0)
EXPERT_WEIGHTS_NORM = flag("expert_weights_norm", True, False)
EXPERT_GATING_FUNC = u32("expert_gating_func", SIGMOID)
INTERLEAVE_MOE_LAYER_STEP = u32("interleave_moe_layer_step", 2)
MOE_EVERY_N_LAYERS = u32("moe_every_n_layers", 2, 0)
MOE_LATENT_SIZE = u32("moe_latent_size", sized(28, 64), 0)
SWIGLU_CLAMP_EXP = f32_array("swiglu_clamp_exp", 1.25, 0.0)
SWIGLU_CLAMP_SHEXP = f32_array("swiglu_clamp_shexp", 1.75, 0.0)

# Leading dense blocks, then routed experts beside shared ones, as DeepSeek has them.
ROUTED_AND_SHARED_EXPERTS = (
    *EXPERTS,
    EXPERT_FEED_FORWARD_LENGTH,
    EXPERT_SHARED_COUNT,
    LEADING_DENSE_BLOCK_COUNT,
    EXPERT_WEIGHTS_SCALE,
    EXPERT_WEIGHTS_NORM,
)


def gating(default: int) -> Key[int]:
    """The gating function, for loaders that fall back to `default` when it is absent or 0."""
    sample = SOFTMAX if default == SIGMOID else SIGMOID
    return EXPERT_GATING_FUNC.optional(0, sample=sample, meaning=zero_means(default))


# Without the key, the experts in use share the dense width.
OPTIONAL_EXPERT_WIDTH = EXPERT_FEED_FORWARD_LENGTH.optional(0)
# For loaders that have no fallback: the graph aborts without a gating function.
UNCHECKED_GATING = EXPERT_GATING_FUNC.optional(0, use=Use.MINIMAL)
# Experts in a model that mixes sliding-window and full attention.
SLIDING_EXPERTS = (RMS_EPSILON, *WINDOW, *SAME_SLIDING_HEADS, *EXPERTS, EXPERT_FEED_FORWARD_LENGTH)
# Without the key, shared experts have the clamp of the routed ones.
INHERITED_SHARED_CLAMP = SWIGLU_CLAMP_SHEXP.optional(lambda model: model[SWIGLU_CLAMP_EXP])
