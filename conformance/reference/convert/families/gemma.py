"""Gemma 2, Gemma 3, Gemma 4 and its assistant."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....architectures import Slot
from ....architectures import keys as k
from ..config import Config, period_of
from ..family import Family, Hparams, Origin, Request
from ..rope import proportional_factors, rope_hparams, rope_of
from ..weights import Weights
from .shared import (
    DECODER,
    DENSE_MODULES,
    decoder_hparams,
    expert_hparams,
    experts,
    head_length,
    plus_one,
    shifted_norms,
)

_SLIDING = "sliding_attention"
_TENSORS: dict[str, Origin] = {
    **DECODER,
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
_DEFAULTS = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "head_dim": 256,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "sliding_window": 4096,
    "query_pre_attn_scalar": 256,
    "tie_word_embeddings": True,
    "max_position_embeddings": 131072,
}


def _common(config: Config, *rope_kinds: str) -> Hparams:
    config.only("use_bidirectional_attention", False, "vision")
    return {
        **decoder_hparams(config, "gelu_pytorch_tanh"),
        **rope_hparams(config, *rope_kinds),
        k.SLIDING_WINDOW: config.count("sliding_window"),
        k.FINAL_LOGIT_SOFTCAPPING: config.number("final_logit_softcapping", 0.0),
    }


def _sliding_base(config: Config) -> Hparams:
    rope = rope_of(config, _SLIDING)
    rope.only("rope_type", "default")
    return {k.ROPE_FREQ_BASE_SWA: rope.positive("rope_theta", 10000.0)}


def _with_query_scale(origin: Callable[[Request], Weights], blocks_of_27b: int) -> Callable[[Request], Weights]:
    """llama.cpp has no key for the query scale, and knows the 27B model's by its depth. Others go in the weights."""

    def scaled(request: Request) -> Weights:
        model, stated = request.model, request.config.positive("query_pre_attn_scalar")
        assumed = model.embd // model.heads if model.block_count == blocks_of_27b else model.key_length
        if stated == assumed:
            return origin(request)
        request.config.notes.append(f"llama.cpp assumes a query_pre_attn_scalar of {assumed}; the queries are rescaled")
        return origin(request).mapped(lambda rows: rows * np.float32(math.sqrt(assumed / stated)))

    return scaled


def _older(config: Config, period: int) -> Hparams:
    sliding = config.layers_of(_SLIDING, period)
    return _common(config) | {k.SLIDING_WINDOW_PATTERN: period_of(sliding) or sliding}


def _gemma2(config: Config) -> Hparams:
    caps = {
        k.ATTENTION_LOGIT_SOFTCAPPING: config.positive("attn_logit_softcapping"),
        k.FINAL_LOGIT_SOFTCAPPING: config.positive("final_logit_softcapping"),
    }
    return _older(config, 2) | caps


def _gemma3(config: Config) -> Hparams:
    period = config.count("sliding_window_pattern", config.get("_sliding_window_pattern", 6))
    return _older(config, period) | _sliding_base(config)


def _gemma4_sliding(config: Config) -> list[bool]:
    """transformers makes the last block full attention whatever the config says."""
    return [*config.layers_of(_SLIDING, 6)[:-1], False]


def _full_attention_heads(config: Config, sliding: list[bool]) -> tuple[int, int]:
    """Their length and the number of KV heads, from `per_layer_config` or the older global keys."""
    kv_heads = config.count("num_key_value_heads")
    if config.get("per_layer_config") is None:
        own = config.count("num_global_key_value_heads", kv_heads) if config.flag("attention_k_eq_v") else kv_heads
        return config.count("global_head_dim", 512), own
    section = config.section("per_layer_config")
    layers = {name.lstrip("0") or "0": section.section(name) for name in section.values}
    layer = layers.get(str(sliding.index(False)), Config({}))
    return layer.count("head_dim", head_length(config)), layer.count("num_key_value_heads", kv_heads)


def _gemma4(config: Config) -> Hparams:
    sliding, shared = _gemma4_sliding(config), config.count("num_kv_shared_layers", 0, least=0)
    length, kv_heads = _full_attention_heads(config, sliding)
    found = _common(config, "proportional") | _sliding_base(config)
    if config.flag("use_double_wide_mlp") and shared:
        width = config.count("intermediate_size")
        found[k.FEED_FORWARD_LENGTH] = [width * (1 + (at >= len(sliding) - shared)) for at in range(len(sliding))]
    return {
        **found,
        **(expert_hparams(config) if config.flag("enable_moe_block") else {}),
        **dict.fromkeys((k.KEY_LENGTH, k.VALUE_LENGTH, k.ROPE_DIMENSION_COUNT), length),
        **dict.fromkeys((k.KEY_LENGTH_SWA, k.VALUE_LENGTH_SWA, k.ROPE_DIMENSION_COUNT_SWA), head_length(config)),
        k.HEAD_COUNT_KV: [found[k.HEAD_COUNT_KV] if slides else kv_heads for slides in sliding],
        k.SLIDING_WINDOW_PATTERN: sliding,
        k.SHARED_KV_LAYERS: shared,
        k.EMBEDDING_LENGTH_PER_LAYER: config.count("hidden_size_per_layer_input", 0, least=0),
    }


def _assistant(config: Config) -> Hparams:
    blocks = dict.fromkeys((k.NEXTN_PREDICT_LAYERS, k.SHARED_KV_LAYERS), config.count("num_hidden_layers"))
    return {**_gemma4(config), **blocks, k.EMBEDDING_LENGTH_OUT: config.count("backbone_hidden_size")}


def _gemma4_needs(config: Config, slot: Slot) -> bool:
    if slot.local_name == "attn_v.weight" and slot.block is not None:
        sliding = _gemma4_sliding(config)
        has_cache = slot.block < len(sliding) - config.count("num_kv_shared_layers", 0, least=0)
        return has_cache and (sliding[slot.block] or not config.flag("attention_k_eq_v"))
    return slot.local_name in ("layer_output_scale.weight", "ffn_down_exps.scale")


_GEMMA3 = Family(
    "gemma3",
    _gemma3,
    {**shifted_norms(_TENSORS), "attn_q_norm": _with_query_scale(plus_one("self_attn.q_norm"), 62)},
    _DEFAULTS | {"rope_theta": 1e6, "vocab_size": 262208},
)
_EMBEDDING_GEMMA = replace(
    _GEMMA3,
    architecture="gemma-embedding",
    # This architecture's attention is never causal, so it needs no key for that.
    hparams=lambda config: _gemma3(Config({**config.values, "use_bidirectional_attention": False}, config.notes)),
    tensors={**_GEMMA3.tensors, **DENSE_MODULES},
)
_GEMMA4 = Family(
    "gemma4",
    _gemma4,
    {
        **_TENSORS,
        "rope_freqs": proportional_factors,
        "layer_output_scale.weight": "layer_scalar",
        "per_layer_token_embd": "embed_tokens_per_layer",
        "per_layer_model_proj": "per_layer_model_projection",
        "per_layer_proj_norm": "per_layer_projection_norm",
        "inp_gate": "per_layer_input_gate",
        "proj": "per_layer_projection",
        "post_norm": "post_per_layer_input_norm",
        "ffn_gate_inp": "router.proj",
        "ffn_gate_inp.scale": "router.scale",
        "ffn_down_exps.scale": "router.per_expert_scale",
        **{f"ffn_{part}_exps": experts(part, stacks="experts") for part in ("gate", "up", "down")},
        "pre_ffw_norm_2": "pre_feedforward_layernorm_2",
        **{f"post_ffw_norm_{number}": f"post_feedforward_layernorm_{number}" for number in (1, 2)},
        **{f"nextn.{end}_projection": f"{end}_projection" for end in ("pre", "post")},
    },
    {
        **_DEFAULTS,
        "num_hidden_layers": 30,
        "sliding_window": 512,
        "vocab_size": 262144,
        "hidden_size_per_layer_input": 256,
        "rope_parameters": {
            "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
        },
    },
    needs=_gemma4_needs,
    layouts=lambda config: ("moe",) if config.flag("enable_moe_block") else (),
)
_GEMMA2_DEFAULTS = {"max_position_embeddings": 8192, "attn_logit_softcapping": 50, "final_logit_softcapping": 30}

TYPES = {
    "gemma2": Family(
        "gemma2",
        _gemma2,
        {**shifted_norms(_TENSORS), "attn_q": _with_query_scale(lambda ask: ask.take("self_attn.q_proj"), 46)},
        _DEFAULTS | _GEMMA2_DEFAULTS | {"vocab_size": 256000},
    ),
    "gemma3": _GEMMA3,
    "gemma3_text": replace(
        _GEMMA3, sibling=(lambda config: config.get("use_bidirectional_attention") is True, _EMBEDDING_GEMMA)
    ),
    **dict.fromkeys(("gemma4", "gemma4_text"), _GEMMA4),
    # llama.cpp scores every token, so it has no use for the clusters that narrow the search.
    "gemma4_assistant": replace(
        _GEMMA4, architecture="gemma4-assistant", hparams=_assistant, ignored=r"^masked_embedding\."
    ),
}
