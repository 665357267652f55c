"""Nemotron-H, in which each block is one of Mamba 2, attention, an FFN or experts."""

from collections.abc import Callable
from dataclasses import replace

from ....architectures import Slot
from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Origin, Request
from ..weights import Weights, joined
from .assumptions import kv_heads_where, restated
from .llama import paired
from .mixers import mamba2_hparams, mamba2_mixer
from .shared import decoder_hparams, expert_hparams

_MAMBA, _ATTENTION, _DENSE, _EXPERTS = _LETTERS = "M*-E"
_BY_NAME = {
    **dict.fromkeys(("mamba", "linear_attention"), _MAMBA),
    **dict.fromkeys(("attention", "full_attention"), _ATTENTION),
    "mlp": _DENSE,
    "moe": _EXPERTS,
}
# The older spelling of each, where a config has it, wins.
_SPELLINGS = {"mamba_n_groups": "n_groups", "mamba_d_conv": "conv_kernel", "mamba_conv_bias": "use_conv_bias"}


def _pattern(config: Config, prefix: str = "", otherwise: str = "ME*-") -> str:
    """A letter for each block."""
    listing, spelled = f"{prefix}layers_block_type", f"{prefix}hybrid_override_pattern"
    if (kinds := config.get(listing)) is not None:
        if not isinstance(kinds, list) or not kinds or any(str(kind) not in _BY_NAME for kind in kinds):
            config.reject(listing, f"a list of {', '.join(_BY_NAME)}")
        return "".join(_BY_NAME[kind] for kind in kinds)
    pattern = config.get(spelled, otherwise)
    if not isinstance(pattern, str) or not pattern or set(pattern) - set(_LETTERS):
        config.reject(spelled, f"one of {_LETTERS} for each block")
    return pattern


def _nemotron_h(config: Config, width: str = "intermediate_size") -> Hparams:
    config.only("mlp_hidden_act", "relu2")
    config.only("mamba_hidden_act", "silu", "swish")
    pattern, heads = _pattern(config), config.count("mamba_num_heads")
    config = restated(
        config,
        **{older: config.get(older, config.get(name)) for older, name in _SPELLINGS.items()},
        num_hidden_layers=len(pattern),
        hidden_act=None,
        mamba_n_heads=heads,
        mamba_d_state=config.count("ssm_state_size"),
        time_step_limit=config.get("mamba_dt_limit", config.get("time_step_limit")),
    )
    return {
        **decoder_hparams(config),
        **mamba2_hparams(config, heads * config.count("mamba_head_dim")),
        **kv_heads_where(config, [kind == _ATTENTION for kind in pattern]),
        k.FEED_FORWARD_LENGTH: [config.count(width) * (kind in (_DENSE, _EXPERTS)) for kind in pattern],
        **dict.fromkeys((k.NORM_EPSILON, k.RMS_EPSILON), config.number("layer_norm_epsilon")),
    }


def _nemotron_h_moe(config: Config) -> Hparams:
    if _DENSE in _pattern(config):
        name = "layers_block_type" if config.get("layers_block_type") else "hybrid_override_pattern"
        config.reject(name, "without dense FFNs, since llama.cpp gives experts to all of a model's FFNs or to none")
    if config.count("num_nextn_predict_layers", 0, least=0) and _pattern(config, "mtp_", "*E") != "*E":
        config.reject("mtp_hybrid_override_pattern", '"*E", since llama.cpp computes nothing else')
    groups = config.count("n_group", 1)
    return {
        **_nemotron_h(config, "moe_intermediate_size"),
        **expert_hparams(config),
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH: config.count("moe_shared_expert_intermediate_size"),
        k.EXPERT_SHARED_COUNT: config.count("n_shared_experts", 1),
        k.EXPERT_WEIGHTS_NORM: config.flag("norm_topk_prob", True),
        k.EXPERT_WEIGHTS_SCALE: config.positive("routed_scaling_factor", 1.0),
        k.EXPERT_GROUP_COUNT: groups,
        k.EXPERT_GROUP_USED_COUNT: config.count("topk_group", 1),
        k.MOE_LATENT_SIZE: config.count("moe_latent_size", 0, least=0) or None,
    }


def _embedding(request: Request) -> Weights:
    return request.take("embedding" if request.has("embedding") else "embeddings")


def _experts(name: str) -> Callable[[Request], Weights]:
    def origin(request: Request) -> Weights:
        count, *shape = request.shape
        if request.bare.has(f"mixer.experts.{name}"):
            return request.bare.take(f"mixer.experts.{name}")
        return joined([request.take(f"mixer.experts.{index}.{name}", *shape) for index in range(count)])

    return origin


def _in_last_layer(origin: Origin) -> Callable[[Request], Weights]:
    """An MTP block is stored as two layers: its attention, and then its experts."""

    def moved(request: Request) -> Weights:
        stem, number, _ = request.prefix.rsplit(".", 2)
        last = replace(request, prefix=f"{stem}.{int(number) + 1}.") if stem == "mtp.layers" else request
        return last.take(origin) if isinstance(origin, str) else origin(last)

    return moved


def _needs(config: Config, slot: Slot) -> bool:
    if slot.local_name in ("ffn_up.bias", "ffn_down.bias"):
        return config.flag("mlp_bias")
    return slot.local_name.startswith("ffn_latent") and bool(config.get("moe_latent_size"))


_WITH_THE_EXPERTS: dict[str, Origin] = {
    "ffn_gate_inp": "mixer.gate",
    "exp_probs_b.bias": "mixer.gate.e_score_correction_bias",
    "ffn_latent_down": "mixer.fc1_latent_proj",
    "ffn_latent_up": "mixer.fc2_latent_proj",
    **{f"ffn_{part}_exps": _experts(f"{part}_proj") for part in ("up", "down")},
    **{f"ffn_{part}_shexp": f"mixer.shared_experts.{part}_proj" for part in ("up", "down")},
    "post_attention_norm": "norm",
    "nextn.shared_head_norm": "final_layernorm",
}
_DENSE_FAMILY = Family(
    "nemotron_h",
    _nemotron_h,
    {
        "token_embd": _embedding,
        "output_norm": "norm_f",
        "output": "lm_head",
        "attn_norm": "norm",
        # Without RoPE the order within a head has no effect. This one is that of llama.cpp's converter.
        **{f"attn_{part}": paired(f"mixer.{part}_proj") for part in "qk"},
        "attn_v": "mixer.v_proj",
        "attn_output": "mixer.o_proj",
        **{f"ffn_{part}": f"mixer.{part}_proj" for part in ("up", "down")},
        **mamba2_mixer("mixer"),
        **{name: _in_last_layer(origin) for name, origin in _WITH_THE_EXPERTS.items()},
        **{f"nextn.{name}": name for name in ("eh_proj", "enorm", "hnorm")},
    },
    {"vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 21504, "max_position_embeddings": 4096}
    | {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "layer_norm_epsilon": 1e-5}
    | {"mamba_num_heads": 128, "mamba_head_dim": 64, "ssm_state_size": 128, "n_groups": 8, "conv_kernel": 4}
    | {"n_routed_experts": 8, "num_experts_per_tok": 2}
    | {"moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688},
    _needs,
    root="backbone.",
)
_MOE_FAMILY = replace(
    _DENSE_FAMILY,
    architecture="nemotron_h_moe",
    hparams=_nemotron_h_moe,
    mtp_count="num_nextn_predict_layers",
    mtp_layers="mtp.layers",
    mtp_span=2,
)

TYPES = {"nemotron_h": replace(_DENSE_FAMILY, sibling=(lambda stated: _EXPERTS in _pattern(stated), _MOE_FAMILY))}
