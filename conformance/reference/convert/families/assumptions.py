"""What transformers assumes of a config, and what llama.cpp's graphs assume of a model."""

from collections.abc import Callable, Sequence
from typing import Any

from ....architectures import Slot
from ....architectures import keys as k
from ..config import Config, period_of
from ..family import Hparams
from ..rope import rope_of
from .shared import QKV_BIASES, head_length, sizes


def usual(*, context: int, **others: Any) -> dict[str, Any]:
    """`sizes`, with a short name for the context length too."""
    return sizes(max_position_embeddings=context, **others)


def restated(config: Config, **values: Any) -> Config:
    """For a family that has its own words for the usual settings."""
    return Config({**config.values, **values}, config.notes)


def restated_rope(config: Config, **values: Any) -> Config:
    return restated(config, rope_scaling=None, rope_parameters={**rope_of(config).values, **values})


def with_usual_rope(config: Config, parameters: dict[str, Any]) -> Config:
    """For a config class that scales RoPE unless it is told how."""
    is_stated = config.get("rope_parameters") is not None or config.get("rope_scaling")
    return config if is_stated else restated(config, rope_parameters=parameters)


def partial_rope(config: Config) -> Hparams:
    share = rope_of(config).number("partial_rotary_factor", 1.0)
    return {k.ROPE_DIMENSION_COUNT: int(head_length(config) * share)}


def sliding_hparams(config: Config, period: int) -> Hparams:
    sliding = config.layers_of("sliding_attention", period)
    return {k.SLIDING_WINDOW: config.count("sliding_window"), k.SLIDING_WINDOW_PATTERN: period_of(sliding) or sliding}


def block_kinds(config: Config, name: str, kinds: Sequence[str]) -> list[str]:
    listed, count = config.get(name), config.count("num_hidden_layers")
    if not isinstance(listed, list) or len(listed) != count or any(each not in kinds for each in listed):
        config.reject(name, f"a list of {count}, each {' or '.join(kinds)}")
    return listed


def kv_heads_where(config: Config, attends: Sequence[bool]) -> Hparams:
    """llama.cpp takes a block without KV heads for a recurrent one."""
    kv_heads = config.count("num_key_value_heads", config.count("num_attention_heads"))
    return {k.HEAD_COUNT_KV: [kv_heads * each for each in attends]}


def require_every_fourth_without_rope(config: Config) -> None:
    """In spite of its name, `no_rope_layers` has 1 for a block with RoPE."""
    if config.get("no_rope_layers"):
        config.only("no_rope_layers", [int(index % 4 != 3) for index in range(config.count("num_hidden_layers"))])
    else:
        config.only("no_rope_layer_interval", 4)


def require_experts_throughout(config: Config) -> None:
    config.only("decoder_sparse_step", 1)
    config.only("mlp_only_layers", [])


def qkv_biases_by(flag: str) -> Callable[[Config, Slot], bool]:
    return lambda config, slot: slot.local_name in QKV_BIASES and config.flag(flag)


def has_llama_bias(config: Config, slot: Slot) -> bool:
    """Where `attention_bias` gives the output projection one too."""
    if slot.local_name in (*QKV_BIASES, "attn_output.bias"):
        return config.flag("attention_bias")
    return slot.local_name in ("ffn_gate.bias", "ffn_up.bias", "ffn_down.bias") and config.flag("mlp_bias")
