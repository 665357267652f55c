"""Qwen 2, Qwen 3 and Qwen 3.5."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....architectures import ModelView
from ....architectures import keys as k
from ..config import Config, period_of
from ..family import Family, Hparams, Request, aliases
from ..rope import rope_hparams, rope_of
from ..weights import Indices, Weights, swapped_axes
from . import shared
from .shared import DECODER, decoder_hparams, expert_hparams, gated_ffn, has_attention_bias, negated_exponential


def _qwen(config: Config) -> Hparams:
    if config.flag("use_sliding_window"):
        shared.note_lost_window(Config({"sliding_window": 4096, **config.values}, config.notes))
    return decoder_hparams(config) | rope_hparams(config)


def _qwen3moe(config: Config) -> Hparams:
    config.only("norm_topk_prob", True)
    config.only("decoder_sparse_step", 1)
    config.only("mlp_only_layers", [])
    return _qwen(config) | expert_hparams(config)


def _qwen35(config: Config) -> Hparams:
    rope, state = rope_of(config), config.count("linear_key_head_dim", 128)
    if config.count("linear_value_head_dim", 128) != state:
        config.reject("linear_value_head_dim", f"{state}, as the keys are, since llama.cpp computes nothing else")
    key_heads, value_heads = config.count("linear_num_key_heads", 16), config.count("linear_num_value_heads", 32)
    if value_heads % key_heads:
        config.reject("linear_num_value_heads", f"a multiple of the {key_heads} key heads")
    recurrent = config.layers_of("linear_attention", config.count("full_attention_interval", 4))
    sections = rope.numbers("mrope_section", 3) if rope.get("mrope_section") else [11, 11, 10]
    return _qwen(config) | {
        k.ROPE_DIMENSION_COUNT: int(shared.head_length(config) * rope.number("partial_rotary_factor", 0.25)),
        k.ROPE_SECTIONS: [*map(int, sections), 0],
        k.SSM_CONV_KERNEL: config.count("linear_conv_kernel_dim", 4),
        k.SSM_STATE_SIZE: state,
        k.SSM_GROUP_COUNT: key_heads,
        k.SSM_TIME_STEP_RANK: value_heads,
        k.SSM_INNER_SIZE: state * value_heads,
        k.FULL_ATTENTION_INTERVAL: period_of(recurrent),
        k.RECURRENT_LAYERS: None if period_of(recurrent) else recurrent,
    }


def _qwen35moe(config: Config) -> Hparams:
    shared_width = config.count("shared_expert_intermediate_size", 512)
    return _qwen35(config) | expert_hparams(config) | {k.EXPERT_SHARED_FEED_FORWARD_LENGTH: shared_width}


def _tiled(model: ModelView, size: int) -> Indices:
    """transformers groups the value heads by key head; ggml repeats the key heads, so it wants them in turns.

    The value heads are the last thing in an axis of `size`, after any queries and keys.
    """
    key_heads, value_heads = model[k.SSM_GROUP_COUNT], model[k.SSM_TIME_STEP_RANK]
    order = swapped_axes(1, key_heads, value_heads // key_heads, 1 if size == value_heads else model[k.SSM_STATE_SIZE])
    return np.concatenate([np.arange(size - len(order)), order + size - len(order)])


def _by_head(name: str) -> Callable[[Request], Weights]:
    return lambda request: request.take(f"linear_attn.{name}").picked(_tiled(request.model, request.shape[0]))


def _convolution(request: Request) -> Weights:
    channels, taps = request.shape
    return request.take("linear_attn.conv1d", channels, 1, taps).picked(_tiled(request.model, channels))


_CONTEXT = {"max_position_embeddings": 32768}
_DEFAULTS = _CONTEXT | shared.sizes(vocab=151936, width=4096, ffn=22016, blocks=32, heads=32, num_key_value_heads=32)
_MOE_DEFAULTS = {
    **_CONTEXT,
    **shared.sizes(vocab=151936, width=2048, ffn=6144, blocks=24, heads=32, num_key_value_heads=4),
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": False,
}
_QWEN35 = Family(
    "qwen35",
    _qwen35,
    {
        **shared.shifted_norms(
            {
                **DECODER,
                "nextn.eh_proj": "/mtp.fc",
                "nextn.enorm": "/mtp.pre_fc_norm_embedding",
                "nextn.hnorm": "/mtp.pre_fc_norm_hidden",
                "nextn.shared_head_norm": "/mtp.norm",
            }
        ),
        "attn_qkv": _by_head("in_proj_qkv"),
        "attn_gate": _by_head("in_proj_z"),
        "ssm_beta": _by_head("in_proj_b"),
        "ssm_alpha": _by_head("in_proj_a"),
        "ssm_dt.bias": _by_head("dt_bias"),
        "ssm_a": lambda request: negated_exponential(_by_head("A_log")(request)),
        "ssm_conv1d": _convolution,
        "ssm_norm": "linear_attn.norm",
        "ssm_out": lambda ask: ask.take("linear_attn.out_proj").picked_columns(_tiled(ask.model, ask.shape[1])),
        "ffn_gate_inp_shexp": lambda request: request.take("mlp.shared_expert_gate", 1, *request.shape),
        **gated_ffn("mlp.shared_expert", "_shexp"),
    },
    _CONTEXT
    | shared.sizes(vocab=248320, width=4096, ffn=12288, blocks=32, heads=16, num_key_value_heads=4, head_dim=256),
    needs=lambda config, slot: slot.local_name == "nextn.shared_head_norm.weight",
    mtp_count="mtp_num_hidden_layers",
    mtp_layers="mtp.layers",
)
_QWEN35MOE = replace(
    _QWEN35,
    architecture="qwen35moe",
    hparams=_qwen35moe,
    defaults={
        **_CONTEXT,
        **shared.sizes(vocab=248320, width=2048, ffn=0, blocks=40, heads=16, num_key_value_heads=2, head_dim=256),
        "num_experts": 256,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 512,
    },
    respelled=aliases(num_local_experts="num_experts"),
)

TYPES = {
    "qwen2": Family("qwen2", _qwen, DECODER, _DEFAULTS, lambda config, slot: slot.local_name in shared.QKV_BIASES),
    "qwen3": Family("qwen3", _qwen, DECODER | shared.DENSE_MODULES, _DEFAULTS | {"head_dim": 128}, has_attention_bias),
    "qwen3_moe": Family(
        "qwen3moe",
        _qwen3moe,
        DECODER,
        _MOE_DEFAULTS,
        has_attention_bias,
        respelled=aliases(num_local_experts="num_experts"),
    ),
    **dict.fromkeys(("qwen3_5", "qwen3_5_text"), _QWEN35),
    **dict.fromkeys(("qwen3_5_moe", "qwen3_5_moe_text"), _QWEN35MOE),
}
