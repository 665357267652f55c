"""The variants that architectures share. A declaration replaces one by listing its own under that name."""

from . import keys
from .key import Use, cycled, sized
from .slot import Need
from .variant import Variant
from .view import ModelView


def _main_and_mtp_blocks(model: ModelView) -> int:
    main: int = model.architecture.keys[keys.BLOCK_COUNT.name].sample_for(model)
    return main + model[keys.NEXTN_PREDICT_LAYERS]


# Every architecture has these.
PLAIN = Variant("plain")
MINIMAL = Variant("minimal", keys=Use.MINIMAL, tensors=Need.UNCHECKED)
UNIFORM_ARRAYS = Variant("uniform-arrays", spell_arrays=True)
ALL_KEYS = Variant("all-keys", keys=Use.ALL_KEYS)
ALL_TENSORS = Variant("all-tensors", tensors=Need.RARE)
Q8_0 = Variant("q8_0", tensor_type="Q8_0", wide=True)

# These are added where the declaration allows them.
TIED = Variant("tied", exclude=("output.weight",))
MTP = Variant("mtp", {keys.BLOCK_COUNT: _main_and_mtp_blocks, keys.NEXTN_PREDICT_LAYERS: 1})
MTP_TWO_BLOCKS = MTP.but({keys.NEXTN_PREDICT_LAYERS: 2}, name="mtp-2")
MTP_MINIMAL = MTP.but(name="mtp-minimal", keys=Use.MINIMAL, tensors=Need.UNCHECKED)
MTP_ALL_TENSORS = MTP.but(name="mtp-all-tensors", tensors=Need.RARE)
MTP_ONLY = MTP.but(name="mtp-only", part="mtp")
TRUNK_ONLY = MTP.but(name="trunk-only", part="trunk")
ZERO_MAIN = Variant("zero-main", {keys.BLOCK_COUNT: 1, keys.NEXTN_PREDICT_LAYERS: 1, keys.LEADING_DENSE_BLOCK_COUNT: 0})

# A declaration asks for these.
F16 = Variant("f16", tensor_type="F16")
Q4_0 = Variant("q4_0", tensor_type="Q4_0", wide=True)
SPM = Variant("spm", tokenizer="spm")
BPE = Variant("bpe", tokenizer="bpe")
ENCODINGS = (F16, Q4_0, SPM, BPE)

YARN = Variant(
    "yarn",
    {
        keys.ROPE_SCALING_TYPE: "yarn",
        keys.ROPE_SCALING_FACTOR: 3.0,
        keys.ROPE_SCALING_ORIGINAL_CONTEXT: 256,
    },
)
# Shorter than the context that models are run in, so that the long factors apply.
LONGROPE = YARN.but(
    {keys.ROPE_SCALING_TYPE: "longrope", keys.ROPE_SCALING_ORIGINAL_CONTEXT: 64},
    name="longrope",
    include=("rope_factors_*",),
)
LONGROPE_SHORT = LONGROPE.but({keys.ROPE_SCALING_ORIGINAL_CONTEXT: 8192}, name="longrope-short")
MOE = Variant("moe", {keys.EXPERT_COUNT: sized(6, 4), keys.EXPERT_USED_COUNT: 2})
PER_LAYER = Variant("per-layer", {keys.FEED_FORWARD_LENGTH: cycled(80, 112), keys.HEAD_COUNT_KV: cycled(2, 1)})
RECURRENT_ARRAY = Variant("recurrent-array", {keys.RECURRENT_LAYERS: cycled(0, 1)})
HADAMARD = TIED.but({key: key.sample for key in keys.HADAMARD}, name="hadamard", wide=True)
SLIDING_ARRAY = Variant("sliding-array", {keys.SLIDING_WINDOW_PATTERN: cycled(0, 1)})
SLIDING_PERIOD = Variant("sliding-period", {keys.SLIDING_WINDOW_PATTERN: 2, keys.BLOCK_COUNT: 3})
# Enough blocks to show a period of 4.
DEFAULT_PATTERN = MINIMAL.but({keys.SLIDING_WINDOW: 5, keys.BLOCK_COUNT: 5}, name="default-pattern")
# Sliding-window blocks without RoPE keys of their own, as in most real files.
INHERITED_ROPE = Variant("inherited-rope", {keys.ROPE_FREQ_BASE_SWA: None, keys.ROPE_DIMENSION_COUNT: 8})
# At the usual betas, YaRN's ramp starts at the first pair of a tiny head whatever `beta_fast` is.
YARN_BETAS = YARN.but({keys.YARN_BETA_FAST: 8.0, keys.YARN_BETA_SLOW: 2.0})
# With this original context, neither end of the ramp is cut off at the first pair.
YARN_RAMP = YARN.but(
    {keys.ROPE_SCALING_ORIGINAL_CONTEXT: 512, **{key: key.sample for key in keys.UNREAD_YARN_RAMP}}, name="yarn-ramp"
)
ROPE_ARRAYS = (UNIFORM_ARRAYS.but({keys.ROPE_ARRAY: 1}), Variant("short-rope-pattern", {keys.ROPE_ARRAY: (0,)}))
PER_LAYER_HEADS = Variant("per-layer", {keys.HEAD_COUNT: cycled(4, 6), keys.HEAD_COUNT_KV: cycled(2, 1)})
PER_LAYER_EXPERTS = Variant("per-layer", {keys.EXPERT_FEED_FORWARD_LENGTH: cycled(20, 28)})
NO_SHARED_EXPERTS = Variant("no-shared-experts", {keys.EXPERT_SHARED_COUNT: 0})
NEEDS_SEPARATE_QKV = "the graph takes separate projections only"
UNUSED_FUSED_QKV = Variant("fused-qkv", layouts=("fused-qkv",), cannot_run=NEEDS_SEPARATE_QKV)
CHARSMAP_APART = (ALL_KEYS.but({keys.CHARSMAP: None}), ALL_KEYS.but(name="charsmap"))


def deep(name: str, blocks: int) -> Variant:
    """A narrow model, for a loader that tells models apart by their number of blocks."""
    return MINIMAL.but({keys.BLOCK_COUNT: blocks, keys.EMBEDDING_LENGTH: 16, keys.FEED_FORWARD_LENGTH: 24}, name=name)
