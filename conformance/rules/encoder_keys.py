"""What can be wrong with the keys of a projector's encoder."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..architectures.projector import key_type
from ..container import ValueType
from .encoders import LARGEST_NUMBER, PATCH_EMBEDDING, Encoder, size, type_label
from .key_types import retyped
from .rule import Problem

_RANGES = {
    "embedding_length": (1, LARGEST_NUMBER),
    "image_size": (0, 8192),
    "patch_size": (1, 65535),
    "projector.scale_factor": (1, 65535),
    "spatial_merge_size": (1, 65535),
    "window_size": (0, 4096),
    "local_group_size": (1, LARGEST_NUMBER),
}
_IMPOSSIBLE = "a value that llama.cpp cannot run with; convert the projector again"


def key_problems(encoder: Encoder) -> Iterator[Problem]:
    """At most one for each key."""
    found = {each.subject: each for each in _unusable(encoder)}
    yield from found.values()
    sound = {name: value for name in encoder.keys if (value := encoder.value(name)) is not None}
    sound = {name: value for name, value in sound.items() if encoder.key(name) not in found}
    yield from _at_odds(encoder, sound)
    if encoder.is_plain:
        contradicted = (*_against_blocks(encoder, sound), *_against_patches(encoder, sound))
        yield from (each for each in contradicted if each.subject not in found)


def _unusable(encoder: Encoder) -> Iterator[Problem]:
    for name, is_required in encoder.keys.items():
        key, wanted = encoder.key(name), key_type(name)
        value = encoder.model.metadata.get(key)
        if value is None:
            if is_required:
                yield Problem(key, wanted, None, "required, and missing; convert the projector again")
        elif type_label(value) != wanted:
            proper = ValueType[wanted.removesuffix("[]").upper()]
            mend = retyped(key, value, *((proper, None) if proper.label == wanted else (None, proper)))
            yield Problem(key, wanted, value.type_label, "the wrong type; llama.cpp takes no other", mend=mend)
        elif expected := _expected(encoder, name, value.data):
            yield Problem(key, expected, value.data, _IMPOSSIBLE)


def _expected(encoder: Encoder, name: str, value: Any) -> str | None:
    """What the value should have been, if it is impossible."""
    if encoder.type and (choices := encoder.type.choices.get(name)):
        return None if value in choices else " or ".join(map(str, choices))
    if name in ("image_mean", "image_std"):
        channels = value[:3]
        if len(channels) < 3 or not all(map(math.isfinite, channels)):
            return "3 finite numbers"
        return "no zero" if name == "image_std" and not all(channels) else None
    if name == "attention.layer_norm_epsilon":
        return None if 0 <= value < math.inf else "finite, and not negative"
    if name == "image_grid_pinpoints":
        return "pairs of width and height" if len(value) % 2 else None
    if key_type(name) != "u32":
        return None
    # Encoders that read the waveform itself put other things in this key.
    least, most = (1, 256) if name == "num_mel_bins" and encoder.is_plain else _RANGES.get(name, (0, LARGEST_NUMBER))
    return None if least <= value <= most else f"{least} to {most}"


def _at_odds(encoder: Encoder, values: dict[str, Any]) -> Iterator[Problem]:
    """Between keys that are each possible."""
    if values.get("use_gelu") and values.get("use_silu"):
        yield Problem(encoder.key("use_silu"), False, True, "clip.use_gelu is set too, and only one may be")
    if (least := values.get("image_min_pixels", 0)) > (most := values.get("image_max_pixels", LARGEST_NUMBER)) > 0:
        yield Problem(encoder.key("image_max_pixels"), f"at least image_min_pixels, {least}", most, _IMPOSSIBLE)
    if (count := values.get("block_count")) is None:
        return
    if max(layers := values.get("feature_layer", ()), default=0) > count:
        yield Problem(encoder.key("feature_layer"), f"at most block_count, {count}", layers, _IMPOSSIBLE)
    if (pattern := values.get("wa_pattern_mode")) is not None and len(pattern) != count:
        yield Problem(encoder.key("wa_pattern_mode"), f"{count} items, one for each block", len(pattern), _IMPOSSIBLE)


def _contradiction(encoder: Encoder, name: str, expected: object, tensor: str) -> Problem:
    return Problem(encoder.key(name), expected, encoder.value(name), "the key contradicts the tensors", f"by {tensor}")


def _against_blocks(encoder: Encoder, values: dict[str, Any]) -> Iterator[Problem]:
    contradiction, width = partial(_contradiction, encoder), encoder.block_width
    if width is not None and values.get("embedding_length", width) != width:
        yield contradiction("embedding_length", width, "attn_out.weight")
    if (inputs := encoder.usual_size("attn_out.weight", 0)) and "attention.head_count" in values:
        heads = values["attention.head_count"]
        if not heads or inputs % heads:
            yield contradiction("attention.head_count", f"a divisor of {inputs}", "attn_out.weight")
        else:
            head = inputs // heads
            if values.get("attention.head_dim", 0) not in (0, head):
                yield contradiction("attention.head_dim", head, "attn_out.weight")
            rows = encoder.usual_size("attn_k.weight", 1)
            if rows and values.get("attention.head_count_kv", rows / head) != rows / head:
                yield contradiction("attention.head_count_kv", rows // head, "attn_k.weight")


def _against_patches(encoder: Encoder, values: dict[str, Any]) -> Iterator[Problem]:
    contradiction, tensors, width = partial(_contradiction, encoder), encoder.model.tensors, encoder.block_width
    patch, kernel = values.get("patch_size"), tensors.get(PATCH_EMBEDDING)
    # Some types store the kernel flat, as a matrix.
    is_square = kernel and len(kernel.shape) == 4 and kernel.shape[0] == kernel.shape[1]
    if patch and kernel and is_square and patch != kernel.shape[0]:
        yield contradiction("patch_size", kernel.shape[0], PATCH_EMBEDDING)
        patch = kernel.shape[0]
    table = tensors.get(encoder.positions_name)
    if encoder.type and encoder.type.positions == "exact" and table and patch and "image_size" in values:
        side = math.isqrt(size(table, 1))
        if (values["image_size"] // patch) ** 2 != size(table, 1):
            expected = side * patch if side**2 == size(table, 1) else f"{size(table, 1)} patches"
            yield contradiction("image_size", expected, table.name)

    if encoder.type and encoder.type.merges and width:
        name, key = encoder.type.merges
        # Left out, the key is 1. Where it is required, its absence is the fault.
        side = values.get(key, 1)
        if (matrix := tensors.get(name)) and size(matrix, 0) != width * side**2:
            patches = size(matrix, 0) / width
            is_whole = math.isqrt(int(patches)) ** 2 == patches
            yield contradiction(key, math.isqrt(int(patches)) if is_whole else f"the root of {patches:g}", name)
