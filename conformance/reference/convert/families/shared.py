"""The hparams and tensor origins that most decoders have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....architectures import Slot
from ....architectures import keys as k
from ..config import Config
from ..family import Hparams, Origin, Request
from ..modules import DENSE_STEMS
from ..weights import Weights, joined

QKV_BIASES = ("attn_q.bias", "attn_k.bias", "attn_v.bias")
# Those of sentence-transformers, which follow the pooling.
DENSE_MODULES: dict[str, Origin] = {stem: f"{stem}.linear" for stem in DENSE_STEMS}


def sizes(*, vocab: int, width: int, ffn: int, blocks: int, heads: int, **others: Any) -> dict[str, Any]:
    """A config class's defaults, with short names for the sizes that nearly every class has."""
    names = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    return dict(zip(names, (vocab, width, ffn, blocks, heads), strict=True)) | others


def head_length(config: Config) -> int:
    return config.count("head_dim", config.count("hidden_size") // config.count("num_attention_heads"))


def decoder_hparams(config: Config, activation: str = "silu") -> Hparams:
    if activation == "silu":
        config.only("hidden_act", "silu", "swish")
    else:
        config.only("hidden_activation", activation)
    heads = config.count("num_attention_heads")
    return {
        k.BLOCK_COUNT: config.count("num_hidden_layers"),
        k.CONTEXT_LENGTH: config.count("max_position_embeddings"),
        k.EMBEDDING_LENGTH: config.count("hidden_size"),
        k.FEED_FORWARD_LENGTH: config.count("intermediate_size", 0, least=0) or None,
        k.HEAD_COUNT: heads,
        k.HEAD_COUNT_KV: config.count("num_key_value_heads", heads),
        k.KEY_LENGTH: head_length(config),
        k.VALUE_LENGTH: head_length(config),
        k.RMS_EPSILON: config.number("rms_norm_eps", 1e-6),
    }


def expert_hparams(config: Config) -> Hparams:
    spellings = ("num_experts", "n_routed_experts", "num_local_experts")
    return {
        k.EXPERT_COUNT: config.count(next((name for name in spellings if config.get(name)), spellings[0])),
        k.EXPERT_USED_COUNT: config.count("top_k_experts" if config.get("top_k_experts") else "num_experts_per_tok"),
        k.EXPERT_FEED_FORWARD_LENGTH: config.count("moe_intermediate_size", config.get("intermediate_size")),
    }


def note_lost_window(config: Config) -> None:
    """For architectures in which llama.cpp always attends to the whole context."""
    window = config.count("sliding_window", 0, least=0)
    if 0 < window < config.count("max_position_embeddings"):
        config.notes.append(f"llama.cpp ignores this model's sliding window, so outputs differ past {window} tokens")


def has_attention_bias(config: Config, slot: Slot) -> bool:
    return slot.local_name in QKV_BIASES and config.flag("attention_bias")


def plus_one(name: str) -> Callable[[Request], Weights]:
    """A norm that is stored as its distance from 1."""
    return lambda request: request.take(name).mapped(lambda rows: rows + np.float32(1))


def shifted_norms(origins: dict[str, Origin]) -> dict[str, Origin]:
    return {
        name: plus_one(origin) if isinstance(origin, str) and name.endswith("norm") else origin
        for name, origin in origins.items()
    }


def negated_exponential(weights: Weights) -> Weights:
    """A state-space decay from its logarithm. By way of float64, so that every machine rounds alike."""
    return weights.mapped(lambda rows: -np.exp(rows.astype(np.float64)).astype(np.float32))


def experts(projection: str, each: str | None = None, stacks: str = "mlp.experts") -> Callable[[Request], Weights]:
    """Stored one by one, under the pattern `each`, or already stacked with gate and up in one tensor."""

    def origin(request: Request) -> Weights:
        count, height, width = request.shape
        stacked = f"{stacks}.{'down' if projection == 'down' else 'gate_up'}_proj"
        if not request.bare.has(stacked):
            pattern = each or f"{stacks}.{{}}.{projection}_proj"
            return joined([request.take(pattern.format(index), height, width) for index in range(count)])
        if projection == "down":
            return request.bare.take(stacked)
        return request.bare.take(stacked, count, 2 * height, width).part(height if projection == "up" else 0, height)

    return origin


def gated_ffn(module: str, suffix: str = "") -> dict[str, Origin]:
    return {f"ffn_{part}{suffix}": f"{module}.{part}_proj" for part in ("gate", "up", "down")}


DECODER: dict[str, Origin] = {
    "token_embd": "embed_tokens",
    "output_norm": "norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    # An architecture has one or the other.
    "ffn_norm": "post_attention_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    **gated_ffn("mlp"),
    "ffn_gate_inp": "mlp.gate",
    **{f"ffn_{part}_exps": experts(part) for part in ("gate", "up", "down")},
}
