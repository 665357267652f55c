"""The variants that architectures share. A declaration replaces one by listing its own under that name."""

from . import keys
from .key import Use, cycled, sized
from .shape import Shape
from .slot import Need
from .variant import Variant


def _main_and_mtp_blocks(model: Shape) -> int:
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
        keys.ROPE_SCALING_ORIGINAL_CONTEXT: 64,
    },
)
LONGROPE = YARN.but({keys.ROPE_SCALING_TYPE: "longrope"}, name="longrope", include=("rope_factors_*",))
MOE = Variant("moe", {keys.EXPERT_COUNT: sized(6, 4), keys.EXPERT_USED_COUNT: 2})
PER_LAYER = Variant("per-layer", {keys.FEED_FORWARD_LENGTH: cycled(80, 112), keys.HEAD_COUNT_KV: cycled(2, 1)})
RECURRENT_ARRAY = Variant("recurrent-array", {keys.RECURRENT_LAYERS: cycled(0, 1)})
HADAMARD = TIED.but({key: key.sample for key in keys.HADAMARD}, name="hadamard", wide=True)
