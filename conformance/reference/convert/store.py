"""A checkpoint's tensors under the names that families use, with a record of which were taken."""

import re
from functools import partial

import numpy as np

from ...errors import ConformanceError, UnsupportedCheckpoint
from ..checkpoints.checkpoint import Checkpoint
from ..checkpoints.mxfp4 import packed_rows
from ..floats import DECODERS
from .family import Absent, Family
from .weights import Weights, from_mxfp4

_ROOTS = re.compile(
    r"^((model|language_model|text_model|transformer|bert|roberta|distilbert|nomic_bert|backbone|gpt_neox)\.)+"
)
_OUTSIDE_THE_ROOT = ("lm_head.", "embed_out.", "mtp.", "pre_projection.", "post_projection.", "classifier.")
_BUFFERS = re.compile(r"\.(inv_freq|position_ids|input_scale|activation_scale|[kv]_scale)$")
_OTHER_MEDIA = re.compile(
    r"(visual|vision_\w+|audio_\w+|embed_vision|embed_audio|multi_modal_projector|connector)\.|image_newline$"
)


def saved_name(family: Family, name: str) -> str:
    """The name as transformers saves it."""
    return name if name.startswith(_OUTSIDE_THE_ROOT) else family.root + name


def _short_name(name: str) -> str:
    name = _ROOTS.sub("", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


class CheckpointStore:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._taken: set[str] = set()
        self.names: dict[str, str] = {}
        for name in checkpoint.tensors:
            if name.startswith(("blk.", "token_embd.")):
                raise ConformanceError(
                    f"{checkpoint.folder}: tensors such as {name} already have GGUF names, so there is no telling "
                    "which transforms they have had; convert the original checkpoint"
                )
            if (other := self.names.setdefault(_short_name(name), name)) != name:
                raise ConformanceError(f"{checkpoint.folder} has one tensor twice, as {other} and as {name}")

    def has(self, name: str) -> bool:
        return name in self.names

    def take(self, name: str, shape: tuple[int, ...]) -> Weights:
        if name not in self.names:
            raise Absent(name)
        tensor = self._checkpoint.tensors[self.names[name]]
        if tensor.dtype == "U8" and name.endswith("_blocks"):
            return self._take_mxfp4(name, shape)
        if tensor.dtype not in DECODERS:
            raise UnsupportedCheckpoint(f"{tensor.name} holds {tensor.dtype}; use the F32, F16, BF16 or FP8 checkpoint")
        if (tensor.shape or (1,)) != shape or 0 in shape:
            raise ConformanceError(f"{tensor.name} has shape {list(tensor.shape)}; config.json implies {list(shape)}")
        self._taken.add(tensor.name)
        if tensor.dtype.startswith("F8") and (scale := self._checkpoint.scale_of(tensor.name)):
            self._taken.add(scale.name)
        return Weights(shape, partial(self._checkpoint.rows, tensor.name), tensor)

    def _take_mxfp4(self, name: str, shape: tuple[int, ...]) -> Weights:
        if (scales_name := f"{name.removesuffix('_blocks')}_scales") not in self.names:
            raise Absent(scales_name)
        blocks, scales = (self._checkpoint.tensors[self.names[each]] for each in (name, scales_name))
        self._taken |= {blocks.name, scales.name}
        return from_mxfp4(shape, packed_rows(blocks, scales, shape))

    def left_over(self, ignored: str | None) -> list[str]:
        """Tensors of the text model that nothing took."""
        return [
            name
            for short, name in self.names.items()
            if name not in self._taken
            and not (_BUFFERS.search(short) or _OTHER_MEDIA.match(short) or (ignored and re.search(ignored, short)))
        ]

    @property
    def has_other_media(self) -> bool:
        return any(map(_OTHER_MEDIA.match, self.names))


def are_equal(left: Weights, right: Weights) -> bool:
    return all(map(np.array_equal, left.chunks(), right.chunks()))
