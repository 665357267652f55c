"""Llama 4."""

from collections.abc import Callable

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Request
from ..rope import llama3_factors, rope_hparams
from ..weights import Weights
from .assumptions import require_every_fourth_without_rope, usual
from .origins import inputs_first_experts
from .shared import DECODER, decoder_hparams, expert_hparams, experts, gated_ffn

# llama.cpp has no keys for these, and takes them from the released models.
_CHUNK = 8192
_MAVERICK_EXPERTS = 128


def _note_lost_lengths(config: Config) -> None:
    """A model that has other lengths is computed rightly up to the shorter one."""
    is_tuned = bool(config.get("attn_temperature_tuning"))
    same = {
        "attention_chunk_size": config.get("attention_chunk_size") == _CHUNK,
        "floor_scale": config.count("floor_scale") == _CHUNK,
        "attn_scale": config.number("attn_scale") == 0.1,
        "attn_temperature_tuning": is_tuned,
    }
    shortest = min(_CHUNK, config.count("attention_chunk_size", _CHUNK), config.count("floor_scale"))
    for name in (name for name, is_same in same.items() if not is_same):
        config.notes.append(f"llama.cpp ignores this model's {name}, so outputs differ from {shortest} tokens on")


def _llama4(config: Config) -> Hparams:
    blocks, step = config.count("num_hidden_layers"), config.count("interleave_moe_layer_step")
    require_every_fourth_without_rope(config)
    config.only("moe_layers", list(range(step - 1, blocks, step)))
    config.only("layer_types", ["full_attention" if at % 4 == 3 else "chunked_attention" for at in range(blocks)])
    config.only("use_qk_norm", config.count("num_local_experts") != _MAVERICK_EXPERTS)
    config.only("attention_bias", False)
    _note_lost_lengths(config)
    return {
        **decoder_hparams(config),
        **rope_hparams(config, "llama3"),
        **expert_hparams(config),
        k.FEED_FORWARD_LENGTH: config.count("intermediate_size_mlp"),
        k.INTERLEAVE_MOE_LAYER_STEP: step,
    }


def _experts(projection: str) -> Callable[[Request], Weights]:
    """The FP8 checkpoints store them one by one."""
    stacks = "feed_forward.experts"
    apart, stacked = experts(projection, stacks=stacks), inputs_first_experts(projection, stacks)
    return lambda request: (apart if request.has(f"{stacks}.0.down_proj") else stacked)(request)


_LLAMA4 = Family(
    "llama4",
    _llama4,
    {
        **DECODER,
        "rope_freqs": llama3_factors,
        **gated_ffn("feed_forward"),
        **gated_ffn("feed_forward.shared_expert", "_shexp"),
        "ffn_gate_inp": "feed_forward.router",
        **{f"ffn_{part}_exps": _experts(part) for part in ("gate", "up", "down")},
    },
    usual(vocab=202048, width=5120, ffn=8192, blocks=48, heads=40, context=131072, num_key_value_heads=8)
    | {"head_dim": 128, "rms_norm_eps": 1e-5, "rope_theta": 500000.0, "use_qk_norm": True}
    | {"intermediate_size_mlp": 16384, "num_local_experts": 16, "num_experts_per_tok": 1}
    | {"interleave_moe_layer_step": 1, "attention_chunk_size": _CHUNK}
    | {"attn_temperature_tuning": True, "floor_scale": _CHUNK, "attn_scale": 0.1},
)

TYPES = dict.fromkeys(("llama4", "llama4_text"), _LLAMA4)
