"""A projector's encoders, one for each modality, as mtmd reads them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from ..architectures.projector import (
    AUDIO,
    COMMON_KEYS,
    COMMON_OPTIONAL_KEYS,
    FILE_KEYS,
    MODALITIES,
    VISION,
    Modality,
    ProjectorType,
    Stack,
    key_type,
)
from ..architectures.projector_types import (
    ALIASES,
    GRANITE_PROJECTOR,
    MINICPM_MERGER,
    MLP_WITH_NORMS,
    PROJECTOR_TYPES,
    WITHOUT_PATCH_EMBEDDING,
)
from ..container import Model, TensorInfo, Value

PATCH_EMBEDDING = "v.patch_embd.weight"
_SHARED_TYPE_KEY = "clip.projector_type"
# mtmd holds a u32 in an int.
LARGEST_NUMBER = (1 << 31) - 1

# A block's tensors, by their names without its prefix.
Block = Mapping[str, TensorInfo]


def type_label(value: Value) -> str:
    return value.type.label if value.item_type is None else f"{value.item_type.label}[]"


def size(tensor: TensorInfo, axis: int) -> int:
    return tensor.shape[axis] if axis < len(tensor.shape) else 1


@dataclass(frozen=True)
class Encoder:
    model: Model
    modality: Modality

    @cached_property
    def type_key(self) -> str:
        """The key for all modalities wins, unless it is empty."""
        shared, own = self.model.metadata.get(_SHARED_TYPE_KEY), f"{self.modality.key_prefix}.projector_type"
        is_alone = own not in self.model.metadata and len(_flagged(self.model)) == 1
        return _SHARED_TYPE_KEY if is_alone or (shared and shared.data != "") else own

    @cached_property
    def type_name(self) -> str | None:
        value = self.model.metadata.get(self.type_key)
        if value is None or not isinstance(value.data, str):
            return None
        return ALIASES.get((value.data, self.modality), value.data)

    @cached_property
    def type(self) -> ProjectorType | None:
        """None unless llama.cpp has it for this modality."""
        if self.type_name == "mlp" and self.modality is VISION and "mm.3.weight" in self.model.tensors:
            return MLP_WITH_NORMS
        found = PROJECTOR_TYPES.get(self.type_name or "")
        return found if found and found.modality is self.modality else None

    @property
    def is_plain(self) -> bool:
        return self.type is not None and self.type.blocks == "plain"

    def key(self, name: str) -> str:
        return f"{'clip' if name in FILE_KEYS else self.modality.key_prefix}.{name}"

    @cached_property
    def keys(self) -> dict[str, bool]:
        """Each key that the loader reads, and whether it requires it."""
        optional = (
            *COMMON_OPTIONAL_KEYS,
            *self.modality.optional_keys,
            *(self.type.optional_keys if self.type else ()),
        )
        required = (*COMMON_KEYS, *self.modality.keys, *(self.type.keys if self.type else ()))
        return dict.fromkeys(required, True) | {name: False for name in optional if name not in required}

    def value(self, name: str) -> Any:
        """None if the key is absent or unread, or the loader cannot take it."""
        value = self.model.metadata.get(self.key(name))
        if name not in self.keys or value is None or type_label(value) != key_type(name):
            return None
        return None if isinstance(value.data, int) and value.data > LARGEST_NUMBER else value.data

    @property
    def positions_name(self) -> str:
        return f"{self.modality.tensor_prefix}.position_embd.weight"

    @cached_property
    def own_tensors(self) -> tuple[str, ...]:
        """Those that it needs outside its blocks."""
        if self.type is None:
            return ()
        names = list(self.type.tensors)
        names += [self.type.output] if self.type.output else []
        names += [self.positions_name] if self.type.positions else []
        names += [PATCH_EMBEDDING] if self.modality is VISION and self.type_name not in WITHOUT_PATCH_EMBEDDING else []
        for index in self._deepstack:
            names += [f"v.deepstack.{index}.{part}.weight" for part in ("norm", "fc1", "fc2")]
        if (self.type_name or "").startswith("minicpm") and self.value("projector.scale_factor") in (None, 4):
            names += MINICPM_MERGER
        for index in range(self._granite_projectors or 0):
            names += [f"v.proj_blk.{index}.{name}" for name in GRANITE_PROJECTOR]
        return tuple(dict.fromkeys(names))

    @property
    def _granite_projectors(self) -> int | None:
        """Granite 4 joins the outputs of a projector for each feature layer. It has at most one for each tensor."""
        features = self.value("feature_layer") if self.type_name == "granite4_vision" else None
        return min(len(features), len(self.model.tensors)) if features else None

    @cached_property
    def _deepstack(self) -> list[int]:
        """The blocks whose features Qwen3-VL appends to its output."""
        blocks = self.numbered("v.deepstack") if self.type_name == "qwen3vl_merger" else {}
        return [index for index in blocks if index < (self.value("block_count") or 0)]

    @property
    def main_prefix(self) -> str:
        return f"{self.modality.tensor_prefix}.blk"

    def numbered(self, prefix: str) -> dict[int, Block]:
        """The blocks in the file, in order, whatever the count says."""
        pattern, found = re.compile(rf"{re.escape(prefix)}\.(0|[1-9][0-9]{{0,9}})\.(.+)"), dict[int, Any]()
        for name, tensor in self.model.tensors.items():
            if parts := pattern.fullmatch(name):
                found.setdefault(int(parts[1]), {})[parts[2]] = tensor
        return dict(sorted(found.items()))

    @cached_property
    def blocks(self) -> dict[int, Block]:
        """The standard blocks that are there, and are loaded."""
        count = self.value("block_count") if self.type and self.type.blocks != "none" else None
        return {index: block for index, block in self.numbered(self.main_prefix).items() if index < (count or 0)}

    def usual_size(self, name: str, axis: int) -> int | None:
        """What most blocks have, so that one odd tensor is not blamed on a key."""
        sizes, declared = self._sizes.get((name, axis), Counter[int]()), self.value("embedding_length")
        return max(sizes, key=lambda each: (sizes[each], each == declared), default=None)

    @cached_property
    def _sizes(self) -> dict[tuple[str, int], Counter[int]]:
        found = defaultdict[tuple[str, int], Counter[int]](Counter)
        for block in self.blocks.values():
            for (name, tensor), axis in product(block.items(), (0, 1)):
                found[name, axis][size(tensor, axis)] += 1
        return found

    @cached_property
    def block_width(self) -> int | None:
        return self.usual_size("attn_out.weight", 1)

    def stacks(self) -> Iterator[Stack]:
        if self.type is None:
            # Whatever the type, standard blocks are numbered without a gap.
            if f"{self.main_prefix}.0.attn_out.weight" in self.model.tensors:
                yield Stack(self.main_prefix, "block_count", ())
            return
        if self.type.blocks != "none":
            yield Stack(self.main_prefix, "block_count", self.type.in_each_block)
        yield from self.type.other_stacks

    @cached_property
    def output(self) -> tuple[str, int] | None:
        """The tensor or key that gives the width of the output, and that width. None if a fault hides it."""
        if self.type is None:
            return None
        if self.type.output is None:
            width = self.value("projection_dim")
            copies = self._granite_projectors if self.type_name == "granite4_vision" else 1
            return (self.key("projection_dim"), width * copies) if width is not None and copies else None
        tensor = self.model.tensors.get(self.type.output)
        if tensor is None or (self.type_name == "qwen3vl_merger" and self.value("block_count") is None):
            return None
        return tensor.name, size(tensor, self.type.axis) * (1 + len(self._deepstack))


def _flagged(model: Model) -> list[Modality]:
    return [each for each in MODALITIES if (flag := model.metadata.get(each.flag)) and flag.data is True]


def encoders_of(model: Model) -> list[Encoder]:
    found = [Encoder(model, modality) for modality in _flagged(model)]
    # Gemma 3n's files hold an audio encoder, which llama.cpp skips.
    skips_audio = any(each.modality is VISION and each.type_name == "gemma3nv" for each in found)
    return [each for each in found if not (skips_audio and each.modality is AUDIO)]
