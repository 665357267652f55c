"""What llama.cpp's multimodal library, mtmd, asks of a projector file. projector_types.py has each type's entry."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Modality:
    """A file has an encoder for each modality whose flag is set."""

    name: str
    flag: str
    # What the names of its keys, and of its tensors, start with.
    key_prefix: str
    tensor_prefix: str
    # Required of every type, besides `COMMON_KEYS`.
    keys: tuple[str, ...] = ()
    optional_keys: tuple[str, ...] = ()


VISION = Modality(
    "vision",
    "clip.has_vision_encoder",
    "clip.vision",
    "v",
    ("image_size", "patch_size", "image_mean", "image_std"),
    ("max_slice_nums", "image_grid_pinpoints", "mm_patch_merge_type", "minicpmv_version", "minicpmv_query_num"),
)
AUDIO = Modality("audio", "clip.has_audio_encoder", "clip.audio", "a", ("num_mel_bins",))
GENERATION = Modality(
    "audio generation",
    "clip.has_gen_audio_encoder",
    "clip.gen.audio",
    "a.gen.code",
    optional_keys=("model_variant", "default_voice"),
)
MODALITIES = (VISION, AUDIO, GENERATION)

# Keys are named here without their prefix, which is the modality's for all but `FILE_KEYS`.
COMMON_KEYS = (
    *("embedding_length", "feed_forward_length", "block_count", "projection_dim"),
    *("attention.head_count", "attention.layer_norm_epsilon"),
)
COMMON_OPTIONAL_KEYS = ("attention.head_dim", "attention.head_count_kv", "feature_layer", "use_gelu", "use_silu")
FILE_KEYS = frozenset(("use_gelu", "use_silu", "minicpmv_version", "minicpmv_query_num"))

_NOT_U32 = {
    "bool": "use_gelu use_silu",
    "i32": "minicpmv_version sampling.top_k sampling.penalty_last_n",
    "f32": (
        "attention.layer_norm_epsilon preproc_max_pixels_tolerance swiglu_clamp sampling.temp sampling.penalty_repeat"
    ),
    "string": "mm_patch_merge_type image_resize_algo model_variant default_voice",
    "f32[]": "image_mean image_std",
    "i32[]": (
        "feature_layer image_grid_pinpoints wa_layer_indexes wa_pattern_mode projector.spatial_offsets "
        "hidden_sizes patch_sizes depths rvq.codebook_size"
    ),
}
_KEY_TYPES = {key: label for label, keys in _NOT_U32.items() for key in keys.split()}


def key_type(key: str) -> str:
    """The one type that mtmd takes for the key."""
    return _KEY_TYPES.get(key, "u32")


@dataclass(frozen=True)
class Stack:
    """Numbered blocks, `PREFIX.N.`, each with these tensors."""

    prefix: str
    count_key: str
    tensors: tuple[str, ...]


@dataclass(frozen=True)
class ProjectorType:
    """Tensors are those that the loader asks for, and those without which the graph crashes."""

    modality: Modality
    # The tensor whose shape gives the width of the output, or None if the key `projection_dim` does.
    output: str | None
    tensors: tuple[str, ...] = ()
    _: KW_ONLY
    # Which of the output tensor's dimensions that is. Left out, it is a bias's length or a matrix's rows.
    output_axis: int | None = None
    keys: tuple[str, ...] = ()
    optional_keys: tuple[str, ...] = ()
    # For a key of which the loader takes only a few values.
    choices: Mapping[str, tuple[int | str, ...]] = field(default_factory=dict)
    # "plain" blocks are attention and an FFN, `embedding_length` wide, and alike. "extended" ones have those tensors
    # among others, "mixed" ones may lack attention, and with "none" the encoder has a layout of its own.
    blocks: Literal["plain", "extended", "mixed", "none"] = "plain"
    in_each_block: tuple[str, ...] = ()
    other_stacks: tuple[Stack, ...] = ()
    # Its converters keep blocks past `block_count`, since the features come from an earlier one.
    spare_blocks: bool = False
    # How the graph uses its table of positions: "looked up" by row, which takes any type; "added", or resized and
    # added, which takes F32; or "exact", added whole to an image of `image_size`.
    positions: Literal["looked up", "added", "exact"] | None = None
    # The matrix that takes a square of patches, joined, and the key that gives the square's side.
    merges: tuple[str, str] | None = None

    @property
    def axis(self) -> int:
        if self.output_axis is not None:
            return self.output_axis
        return 0 if (self.output or "").endswith(".bias") else 1
