"""Projectors, LoRA adapters and importance matrices, sound and faulty."""

import struct

from gguf_conformance.container import Value, ValueType

from ..adapters import adapter_keys
from ..drafts import Draft, ones, text, u32
from .fault import acceptable, refused, valid
from .projectors import FAULTS as _PROJECTOR_FAULTS
from .projectors import projector

_WEIGHT = "blk.0.attn_q.weight"
_EXPERTS, _MOE = "blk.0.ffn_up_exps.weight", "qwen3moe/plain"
_RANK = 4


def _width(model: Draft) -> int:
    return model.tensors["token_embd.weight"].shape[0]


def adapter(model: Draft, surplus: int = 0) -> Draft:
    inputs, outputs = model.tensors[_WEIGHT].shape
    pair = ones(f"{_WEIGHT}.lora_a", (inputs + surplus, _RANK)), ones(f"{_WEIGHT}.lora_b", (_RANK, outputs))
    return Draft(adapter_keys(model, 8), {}).with_tensor(*pair)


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


def _of_experts(model: Draft, surplus: int) -> Draft:
    columns, _, experts = model.tensors[_EXPERTS].shape
    sums = ones(f"{_EXPERTS}.in_sum2", (columns, experts + surplus))
    return imatrix(model).with_tensor(sums, ones(f"{_EXPERTS}.counts", (1, experts + surplus)))


def _with_experts(model: Draft, surplus: int) -> dict[str, Draft]:
    return _beside(model, imatrix=_of_experts(model, surplus))


def _old_imatrix(model: Draft) -> bytes:
    """One entry: its name, the number of calls, and the sums."""
    name, sums = _WEIGHT.encode(), imatrix(model).data(f"{_WEIGHT}.in_sum2")
    return struct.pack(f"<ii{len(name)}sii", 1, len(name), name, 2, _width(model)) + sums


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
    *_PROJECTOR_FAULTS,
    refused("projector-width", "projector.fit", lambda d: _beside(d, mmproj=projector(d, 16)), loads=None),
    refused("imatrix-old-format", "container.not-gguf", _old_imatrix, loads=None),
    valid("imatrix-of-experts", lambda d: _with_experts(d, 0), loads=None, base=_MOE),
    refused("imatrix-experts", "imatrix.fit", lambda d: _with_experts(d, 1), loads=None, base=_MOE),
    refused(
        "imatrix-counts",
        "imatrix.contents",
        lambda d: _of_experts(d, 0).reshaped(f"{_EXPERTS}.counts"),
        loads=None,
        base=_MOE,
    ),
    refused("imatrix-half-pair", "imatrix.contents", lambda d: imatrix(d).without(f"{_WEIGHT}.counts"), loads=None),
    refused("imatrix-width", "imatrix.fit", lambda d: _beside(d, imatrix=imatrix(d, 16)), loads=None),
    acceptable(
        "imatrix-zeros",
        "imatrix.zeros",
        lambda d: imatrix(d).with_data(f"{_WEIGHT}.in_sum2", bytes(4 * _width(d))),
        loads=None,
    ),
)
