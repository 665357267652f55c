"""A tiny projector that llama.cpp runs, and its faults."""

from collections.abc import Callable

import numpy as np

from gguf_conformance.architectures import Slot
from gguf_conformance.container import TENSOR_TYPES, Tensor, Value, ValueType

from ..drafts import Draft, f32, held, text, u32
from ..weights import tensor_for
from .fault import Fault, acceptable, refused

_WIDTH, _FF, _BLOCKS, _PATCH, _PATCHES_A_SIDE, _MERGE = 32, 64, 3, 8, 4, 2
_COUNT, _IMAGE = "clip.vision.block_count", "clip.vision.image_size"


def _weights(name: str, *shape: int) -> Tensor:
    return held(tensor_for(Slot(name, shape), "F32", "projector"))


def projector(model: Draft, surplus: int = 0) -> Draft:
    """Laid out as SmolVLM's."""
    output = model.tensors["token_embd.weight"].shape[0] + surplus
    halves = Value.array(ValueType.F32, [0.5] * 3)
    hparams = {
        "projection_dim": u32(output),
        "image_size": u32(_PATCH * _PATCHES_A_SIDE),
        "patch_size": u32(_PATCH),
        "embedding_length": u32(_WIDTH),
        "feed_forward_length": u32(_FF),
        "block_count": u32(_BLOCKS),
        "attention.head_count": u32(2),
        "attention.layer_norm_epsilon": f32(1e-6),
        "image_mean": halves,
        "image_std": halves,
        "projector.scale_factor": u32(_MERGE),
        "preproc_image_size": u32(_PATCH * _PATCHES_A_SIDE),
    }
    keys = {
        "general.architecture": text("clip"),
        "general.type": text("mmproj"),
        "clip.has_vision_encoder": Value(ValueType.BOOL, True),
        "clip.projector_type": text("idefics3"),
        "clip.use_gelu": Value(ValueType.BOOL, True),
        **{f"clip.vision.{name}": value for name, value in hparams.items()},
    }
    block = {
        **dict.fromkeys(("ln1", "ln2"), (_WIDTH,)),
        **dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_out"), (_WIDTH, _WIDTH)),
        "ffn_up": (_WIDTH, _FF),
        "ffn_down": (_FF, _WIDTH),
    }
    biased = {
        "v.patch_embd": (_PATCH, _PATCH, 3, _WIDTH),
        **{f"v.blk.{index}.{name}": shape for index in range(_BLOCKS) for name, shape in block.items()},
        "v.post_ln": (_WIDTH,),
    }
    return Draft(keys, {}).with_tensor(
        *(_weights(f"{name}.weight", *shape) for name, shape in biased.items()),
        *(_weights(f"{name}.bias", shape[-1]) for name, shape in biased.items()),
        _weights("v.position_embd.weight", _WIDTH, _PATCHES_A_SIDE**2),
        _weights("mm.model.fc.weight", _WIDTH * _MERGE**2, output),
    )


def _without_block(draft: Draft, index: int) -> Draft:
    return draft.without(*(name for name in draft.tensors if name.startswith(f"v.blk.{index}.")))


def _halved(draft: Draft, name: str) -> Draft:
    """An F32 tensor as F16."""
    data = np.frombuffer(draft.data(name), "<f4").astype("<f2").tobytes()
    return draft.with_tensor(Tensor(name, draft.tensors[name].shape, TENSOR_TYPES["F16"], lambda: [data]))


def _shifted(draft: Draft, key: str, by: int) -> Draft:
    return draft.keys({key: u32(draft.metadata[key].data + by)})


Change = Callable[[Draft], Draft]

# Each can be made in SmolVLM's real projector too. With the first, llama.cpp stops; with the second, it runs on.
FATAL: dict[str, tuple[str, Change]] = {
    "without-encoder": ("projector.contents", lambda p: p.keys({"clip.has_vision_encoder": None})),
    "unknown-type": ("projector.type", lambda p: p.keys({"clip.projector_type": text("acme_vl")})),
    "without-type": ("projector.type", lambda p: p.keys({"clip.projector_type": None})),
    "type-for-audio": ("projector.type", lambda p: p.keys({"clip.projector_type": text("qwen2a")})),
    "without-patch-size": ("projector.keys", lambda p: p.keys({"clip.vision.patch_size": None})),
    "without-image-mean": ("projector.keys", lambda p: p.keys({"clip.vision.image_mean": None})),
    "without-scale-factor": ("projector.keys", lambda p: p.keys({"clip.vision.projector.scale_factor": None})),
    "signed-key": ("projector.keys", lambda p: p.keys({_COUNT: Value(ValueType.I32, p.metadata[_COUNT].data)})),
    "two-activations": ("projector.keys", lambda p: p.keys({"clip.use_silu": Value(ValueType.BOOL, True)})),
    "embedding-length": ("projector.keys", lambda p: _shifted(p, "clip.vision.embedding_length", 96)),
    "head-count": ("projector.keys", lambda p: p.keys({"clip.vision.attention.head_count": u32(7)})),
    "image-size": ("projector.keys", lambda p: p.keys({_IMAGE: u32(p.metadata[_IMAGE].data // 2)})),
    "block-missing": ("projector.blocks", lambda p: _without_block(p, 1)),
    "block-without-query": ("projector.blocks", lambda p: p.without("v.blk.1.attn_q.weight")),
    "block-count-too-high": ("projector.blocks", lambda p: _shifted(p, _COUNT, 1)),
    "without-projection": ("projector.tensors", lambda p: p.without("mm.model.fc.weight")),
    "norm-too-long": ("projector.shapes", lambda p: p.reshaped("v.blk.1.ln1.weight")),
    "f16-norm": ("projector.tensor-type", lambda p: _halved(p, "v.blk.1.ln1.weight")),
    "f16-positions": ("projector.tensor-type", lambda p: _halved(p, "v.position_embd.weight")),
}
SILENT: dict[str, tuple[str, Change]] = {
    "block-without-bias": ("projector.uneven-blocks", lambda p: p.without("v.blk.1.attn_q.bias")),
    "block-count-too-low": ("projector.unused-blocks", lambda p: _shifted(p, _COUNT, -1)),
}


def _alone(change: Change) -> Change:
    return lambda model: change(projector(model))


FAULTS: tuple[Fault, ...] = (
    *(refused(f"projector-{name}", rule, _alone(change), loads=None) for name, (rule, change) in FATAL.items()),
    *(acceptable(f"projector-{name}", rule, _alone(change), loads=None) for name, (rule, change) in SILENT.items()),
)
