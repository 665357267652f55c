"""gpt-oss."""

from collections.abc import Callable

import numpy as np

from ....architectures import keys as k
from ....errors import ConformanceError
from ..config import Config
from ..family import Family, Hparams, Request
from ..rope import rope_hparams, rope_of
from ..weights import Weights, from_mxfp4
from .assumptions import restated_rope, sliding_hparams, usual, with_usual_rope
from .origins import own_head
from .shared import DECODER, decoder_hparams, expert_hparams, has_attention_bias

_USUAL_ROPE = {"rope_type": "yarn", "factor": 32.0, "truncate": False, "original_max_position_embeddings": 4096}


def _gpt_oss(config: Config) -> Hparams:
    for name, fixed in (("swiglu_alpha", 1.702), ("swiglu_limit", 7.0), ("attention_bias", True)):
        config.only(name, fixed)
    config = with_usual_rope(config, _USUAL_ROPE)
    rope = rope_of(config)
    is_untruncated = rope.get("rope_type") == "yarn" and not rope.flag("truncate", True)
    if is_untruncated:
        config.notes.append("llama.cpp rounds the ends of YaRN's ramp, and this model does not, so outputs differ")
    return {
        **decoder_hparams(config),
        **rope_hparams(restated_rope(config, truncate=True)),
        **expert_hparams(config),
        **sliding_hparams(config, 2),
        k.YARN_TRUNCATE: False if is_untruncated else None,
    }


def _stored_experts(projection: str, suffix: str = "") -> tuple[str, int, int]:
    """The tensor, and the first and the step of this projection's outputs in it: gate and up take turns."""
    if projection == "down":
        return f"mlp.experts.down_proj{suffix}", 0, 1
    return f"mlp.experts.gate_up_proj{suffix}", int(projection == "up"), 2


def _weights(projection: str) -> Callable[[Request], Weights]:
    name, first, step = _stored_experts(projection)

    def origin(request: Request) -> Weights:
        count, height, width = request.shape
        if not request.has(f"{name}_blocks"):
            stored = request.take(name, count, width, step * height)
            return stored.picked_columns(np.arange(first, step * height, step)).transposed()
        packed = request.take(f"{name}_blocks", count, step * height, width).mxfp4
        if packed is None:
            raise ConformanceError(f"{request.prefix}{name}_blocks must hold MXFP4, as U8")
        return from_mxfp4(request.shape, lambda start, stop: packed(step * start, step * stop)[first::step])

    return origin


def _biases(projection: str) -> Callable[[Request], Weights]:
    name, first, step = _stored_experts(projection, "_bias")

    def origin(request: Request) -> Weights:
        count, height = request.shape
        return request.take(name, count, step * height).picked_columns(np.arange(first, step * height, step))

    return origin


TYPES = {
    "gpt_oss": Family(
        "gpt-oss",
        _gpt_oss,
        {
            **DECODER,
            **own_head(),
            "attn_sinks.weight": "self_attn.sinks",
            "ffn_gate_inp": "mlp.router",
            **{f"ffn_{part}_exps.weight": _weights(part) for part in ("gate", "up", "down")},
            **{f"ffn_{part}_exps.bias": _biases(part) for part in ("gate", "up", "down")},
        },
        usual(vocab=201088, width=2880, ffn=2880, blocks=36, heads=64, context=131072, num_key_value_heads=8)
        | {"head_dim": 64, "sliding_window": 128, "rms_norm_eps": 1e-5, "rope_theta": 150000.0}
        | {"num_local_experts": 128, "num_experts_per_tok": 4, "attention_bias": True},
        has_attention_bias,
    )
}
