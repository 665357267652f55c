"""Projectors, LoRA adapters and importance matrices, sound and faulty."""

from gguf_conformance.container import Value, ValueType

from ..adapters import adapter_keys
from ..drafts import Draft, ones, text, u32
from .fault import acceptable, refused, valid

_WEIGHT = "blk.0.attn_q.weight"
_RANK = 4


def _width(model: Draft) -> int:
    return model.tensors["token_embd.weight"].shape[0]


def adapter(model: Draft, surplus: int = 0) -> Draft:
    inputs, outputs = model.tensors[_WEIGHT].shape
    pair = ones(f"{_WEIGHT}.lora_a", (inputs + surplus, _RANK)), ones(f"{_WEIGHT}.lora_b", (_RANK, outputs))
    return Draft(adapter_keys(model, 8), {}).with_tensor(*pair)


def projector(model: Draft, surplus: int = 0) -> Draft:
    width = _width(model) + surplus
    keys = {
        "general.architecture": text("clip"),
        "general.type": text("mmproj"),
        "clip.has_vision_encoder": Value(ValueType.BOOL, True),
        "clip.projector_type": text("mlp"),
        "clip.vision.projection_dim": u32(width),
    }
    return Draft(keys, {}).with_tensor(ones("v.patch_embd.weight", (2, 2, 3, 8)), ones("mm.0.weight", (8, width)))


def imatrix(model: Draft, surplus: int = 0) -> Draft:
    keys = {
        "general.type": text("imatrix"),
        "imatrix.datasets": Value.array(ValueType.STRING, ["calibration.txt"]),
        "imatrix.chunk_count": u32(2),
        "imatrix.chunk_size": u32(512),
    }
    sums = ones(f"{_WEIGHT}.in_sum2", (_width(model) + surplus, 1))
    return Draft(keys, {}).with_tensor(sums, ones(f"{_WEIGHT}.counts", (1, 1)))


def _beside(model: Draft, **companions: Draft) -> dict[str, Draft]:
    return {"model.gguf": model, **{f"{name}.gguf": companion for name, companion in companions.items()}}


FAULTS = (
    valid("companions", lambda d: _beside(d, lora=adapter(d), mmproj=projector(d), imatrix=imatrix(d)), loads=None),
    refused("adapter-of-no-type", "adapter.keys", lambda d: adapter(d).keys({"adapter.type": None}), loads=None),
    refused("adapter-half-pair", "adapter.pairs", lambda d: adapter(d).without(f"{_WEIGHT}.lora_b"), loads=None),
    refused("adapter-ranks", "adapter.pairs", lambda d: adapter(d).reshaped(f"{_WEIGHT}.lora_a"), loads=None),
    refused("adapter-shape", "adapter.fit", lambda d: _beside(d, lora=adapter(d, 16)), loads=None),
    refused(
        "adapter-architecture",
        "adapter.fit",
        lambda d: _beside(d, lora=adapter(d).keys({"general.architecture": text("qwen3")})),
        loads=None,
    ),
    refused(
        "projector-without-encoder",
        "projector.contents",
        lambda d: projector(d).keys({"clip.has_vision_encoder": None}),
        loads=None,
    ),
    refused("projector-width", "projector.fit", lambda d: _beside(d, mmproj=projector(d, 16)), loads=None),
    refused("imatrix-half-pair", "imatrix.contents", lambda d: imatrix(d).without(f"{_WEIGHT}.counts"), loads=None),
    refused("imatrix-width", "imatrix.fit", lambda d: _beside(d, imatrix=imatrix(d, 16)), loads=None),
    acceptable(
        "imatrix-zeros",
        "imatrix.zeros",
        lambda d: imatrix(d).with_data(f"{_WEIGHT}.in_sum2", bytes(4 * _width(d))),
        loads=None,
    ),
)
