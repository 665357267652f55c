"""Llama, Mistral, Mixtral and Phi-3."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Origin, Request
from ..rope import llama3_factors, longrope_factors, rope_hparams, rope_of
from ..weights import Weights, swapped_axes
from .shared import (
    DECODER,
    decoder_hparams,
    expert_hparams,
    experts,
    has_attention_bias,
    head_length,
    note_lost_window,
    sizes,
)

_LONGROPE: dict[str, Origin] = {f"rope_factors_{end}": longrope_factors(f"{end}_factor") for end in ("long", "short")}


def paired(name: str) -> Callable[[Request], Weights]:
    """transformers turns a head's two halves against each other, and llama.cpp turns neighbours."""

    def origin(request: Request) -> Weights:
        head = request.model.key_length
        if head % 2:
            request.config.reject("head_dim", "even")
        return request.take(name).picked(swapped_axes(request.shape[0] // head, 2, head // 2))

    return origin


def _llama(config: Config) -> Hparams:
    note_lost_window(config)
    stated = {k.ROPE_DIMENSION_COUNT: head_length(config), k.STATED_VOCAB_SIZE: config.count("vocab_size")}
    return decoder_hparams(config) | rope_hparams(config, "llama3", "longrope") | stated


def _router(request: Request) -> Weights:
    return request.take("mlp.gate" if request.has("mlp.gate") else "block_sparse_moe.gate")


def _phi3(config: Config) -> Hparams:
    note_lost_window(config)
    rope = rope_hparams(config, "longrope")
    return {
        **decoder_hparams(config),
        **rope,
        # The loader finds this architecture's two tables without being told of them.
        **({k.ROPE_SCALING_TYPE: None} if rope.get(k.ROPE_SCALING_TYPE) == "longrope" else {}),
        k.ROPE_DIMENSION_COUNT: int(head_length(config) * rope_of(config).number("partial_rotary_factor", 1.0)),
        k.SLIDING_WINDOW: config.count("sliding_window", 0, least=0),
    }


def _yarn_as_longrope(stated: Config) -> dict[str, Any]:
    """Early Phi-3 configs call LongRoPE by YaRN's name."""
    sections = {name: stated.section(name) for name in ("rope_scaling", "rope_parameters")}
    return {
        name: {**rope.values, "rope_type": "longrope"}
        for name, rope in sections.items()
        if rope.get("rope_type", rope.get("type")) == "yarn"
    }


_LLAMA = Family(
    "llama",
    _llama,
    {
        **DECODER,
        **_LONGROPE,
        "rope_freqs": llama3_factors,
        "attn_q": paired("self_attn.q_proj"),
        "attn_k": paired("self_attn.k_proj"),
        "ffn_gate_inp": _router,
        **{
            f"ffn_{part}_exps": experts(part, f"block_sparse_moe.experts.{{}}.w{number}")
            for number, part in enumerate(("gate", "down", "up"), 1)
        },
    },
    sizes(vocab=32000, width=4096, ffn=11008, blocks=32, heads=32, max_position_embeddings=2048),
    needs=has_attention_bias,
)
_MISTRAL = {**_LLAMA.defaults, "intermediate_size": 14336, "max_position_embeddings": 131072, "num_key_value_heads": 8}
_PHI3 = sizes(vocab=32064, width=3072, ffn=8192, blocks=32, heads=32, rms_norm_eps=1e-5)

TYPES = {
    "llama": _LLAMA,
    "mistral": replace(_LLAMA, defaults=_MISTRAL | {"sliding_window": 4096}, twin="mistral3"),
    "mixtral": replace(
        _LLAMA,
        hparams=lambda config: _llama(config) | expert_hparams(config),
        defaults=_MISTRAL | {"rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_local_experts": 8, "num_experts_per_tok": 2},
    ),
    "phi3": Family(
        "phi3",
        _phi3,
        {**DECODER, **_LONGROPE, "attn_qkv": "self_attn.qkv_proj", "ffn_up": "mlp.gate_up_proj"},
        _PHI3 | {"max_position_embeddings": 4096, "original_max_position_embeddings": 4096},
        layouts=lambda config: ("fused-qkv",),
        respelled=_yarn_as_longrope,
    ),
}
