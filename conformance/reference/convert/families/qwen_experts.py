"""Qwen2-MoE and Qwen3-Next, which have a gated shared expert."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Request
from ..rope import rope_hparams
from ..weights import Weights
from . import qwen
from .assumptions import qkv_biases_by, require_experts_throughout, usual
from .origins import depthwise, own_head
from .shared import DECODER, decoder_hparams, expert_hparams, negated_exponential, note_lost_window

_QWEN35 = qwen.TYPES["qwen3_5_moe_text"]


def _qwen2moe(config: Config) -> Hparams:
    require_experts_throughout(config)
    config.only("norm_topk_prob", False)
    if config.flag("use_sliding_window"):
        note_lost_window(config)
    shared = {k.EXPERT_SHARED_FEED_FORWARD_LENGTH: config.count("shared_expert_intermediate_size")}
    return decoder_hparams(config) | rope_hparams(config) | expert_hparams(config) | shared


def _qwen3next(config: Config) -> Hparams:
    require_experts_throughout(config)
    config.only("norm_topk_prob", True)
    return _QWEN35.hparams(config)


def _of_each_key_head(*wanted: int) -> Callable[[Request], Weights]:
    """The stored rows go by key head, each with a query, a key, values and their gates. This takes some of the four."""

    def origin(request: Request) -> Weights:
        model = request.model
        heads, size = model[k.SSM_GROUP_COUNT], model[k.SSM_STATE_SIZE]
        values = model[k.SSM_INNER_SIZE] // heads
        stored = request.take("linear_attn.in_proj_qkvz", 2 * heads * (size + values), request.shape[1])
        parts = np.split(np.arange(stored.height).reshape(heads, -1), np.cumsum([size, size, values]), axis=1)
        return stored.picked(np.concatenate([parts[index].ravel() for index in wanted]))

    return origin


TYPES = {
    "qwen2_moe": Family(
        "qwen2moe",
        _qwen2moe,
        {**DECODER, **own_head(), **{name: origin for name, origin in _QWEN35.tensors.items() if "shexp" in name}},
        usual(vocab=151936, width=2048, ffn=5632, blocks=24, heads=16, context=32768, num_key_value_heads=16)
        | {"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408}
        | {"shared_expert_intermediate_size": 5632, "qkv_bias": True, "sliding_window": 4096},
        qkv_biases_by("qkv_bias"),
    ),
    # Unlike Qwen 3.5's, this graph takes the value heads in transformers' order.
    "qwen3_next": replace(
        _QWEN35,
        architecture="qwen3next",
        hparams=_qwen3next,
        tensors={
            **_QWEN35.tensors,
            "attn_qkv": _of_each_key_head(0, 1, 2),
            "attn_gate": _of_each_key_head(3),
            "ssm_ba": "linear_attn.in_proj_ba",
            "ssm_dt.bias": "linear_attn.dt_bias",
            "ssm_a": lambda request: negated_exponential(request.take("linear_attn.A_log")),
            "ssm_conv1d": depthwise("linear_attn.conv1d"),
            "ssm_out": "linear_attn.out_proj",
        },
        defaults=usual(vocab=151936, width=2048, ffn=5632, blocks=48, heads=16, context=32768, num_key_value_heads=2)
        | {"head_dim": 256, "num_experts": 512, "num_experts_per_tok": 10, "moe_intermediate_size": 512},
    ),
}
