"""Folders with one model in three precisions, of which one may differ."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gguf_conformance.container import TENSOR_TYPES
from gguf_conformance.container.file_types import FILE_TYPE_IDS, FILE_TYPE_KEY
from gguf_conformance.reference.quantize.encode import ENCODERS

from ..drafts import Draft, f32, held, text, u32
from .fault import Make, acceptable, valid

_BASE = "llama/plain"
_TEMPLATE = "tokenizer.chat_template"


def stored_as(model: Draft, type_name: str) -> Draft:
    """An F32 model with its matrices in another type."""
    matrices = [
        held(replace(tensor, type=TENSOR_TYPES[type_name]), ENCODERS[type_name](np.frombuffer(model.data(name), "<f4")))
        for name, tensor in model.tensors.items()
        if len(tensor.shape) > 1
    ]
    return model.with_tensor(*matrices).keys({FILE_TYPE_KEY: u32(FILE_TYPE_IDS[type_name])})


def _ladder(change: Callable[[Draft], Draft]) -> Make:
    return lambda model: {
        "model-F32.gguf": model,
        "model-BF16.gguf": stored_as(model, "BF16"),
        "model-F16.gguf": change(stored_as(model, "F16")),
    }


def _last_tokens_swapped(model: Draft) -> Draft:
    *earlier, first, second = model.metadata["tokenizer.ggml.tokens"].data
    return model.items("tokenizer.ggml.tokens", {len(earlier): second, len(earlier) + 1: first})


def _with_a_preamble(model: Draft) -> Draft:
    return model.keys({_TEMPLATE: text("Answer in French. " + model.metadata[_TEMPLATE].data)})


def _other_rope_base(model: Draft) -> Draft:
    return model.keys({"llama.rope.freq_base": f32(123_456.0)})


FAULTS = (
    valid("ladder", _ladder(lambda model: model), loads=None, base=_BASE),
    acceptable("ladder-rope-base", "ladder.hparam", _ladder(_other_rope_base), loads=None, base=_BASE),
    acceptable("ladder-tokens", "ladder.vocabulary", _ladder(_last_tokens_swapped), loads=None, base=_BASE),
    acceptable("ladder-template", "ladder.template", _ladder(_with_a_preamble), loads=None, base=_BASE),
)
