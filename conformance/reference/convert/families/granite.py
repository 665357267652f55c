"""Granite: dense, with experts, and with Mamba 2."""

from collections.abc import Callable
from dataclasses import replace

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Origin, Request
from ..rope import llama3_factors, rope_hparams
from ..weights import Weights
from .assumptions import block_kinds, has_llama_bias, kv_heads_where, usual
from .mixers import mamba2_hparams, mamba2_mixer
from .origins import PAIRED
from .shared import DECODER, decoder_hparams, expert_hparams

_MULTIPLIERS = {
    k.EMBEDDING_SCALE: "embedding_multiplier",
    k.ATTENTION_SCALE: "attention_multiplier",
    k.RESIDUAL_SCALE: "residual_multiplier",
    k.LOGIT_SCALE: "logits_scaling",
}
# As published, and as transformers 5 saves them.
_ATTENTION, _MAMBA = ("attention", "full_attention"), ("mamba", "linear_attention")


def _granite(config: Config) -> Hparams:
    multipliers = {key: config.positive(name, 1.0) for key, name in _MULTIPLIERS.items()}
    return decoder_hparams(config) | rope_hparams(config, "llama3") | multipliers


def _granitemoe(config: Config) -> Hparams:
    shared = {k.EXPERT_SHARED_FEED_FORWARD_LENGTH: config.count("shared_intermediate_size", 0, least=0) or None}
    return _granite(config) | expert_hparams(config) | shared


def _attends(config: Config) -> list[bool]:
    if config.get("layer_types") is None:
        return [False] * config.count("num_hidden_layers")
    return [kind in _ATTENTION for kind in block_kinds(config, "layer_types", (*_ATTENTION, *_MAMBA))]


def _has_rope(config: Config) -> bool:
    return bool(config.get("position_embedding_type") == "rope")


def _granite4(config: Config) -> Hparams:
    """Without routed experts, the shared one is the block's FFN."""
    # In Granite's graphs this key switches RoPE on.
    found: Hparams = {k.ROPE_SCALING_FINETUNED: _has_rope(config)}
    if config.count("num_local_experts", least=0):
        return _granitemoe(config) | found
    widths = (k.FEED_FORWARD_LENGTH, k.EXPERT_SHARED_FEED_FORWARD_LENGTH)
    return _granite(config) | found | dict.fromkeys(widths, config.count("shared_intermediate_size"))


def _granitehybrid(config: Config) -> Hparams:
    config.only("mamba_expand", 2)
    mixer = mamba2_hparams(config, 2 * config.count("hidden_size"))
    return _granite4(config) | mixer | kv_heads_where(config, _attends(config))


def _has_no_mamba(stated: Config) -> bool:
    return isinstance(kinds := stated.get("layer_types"), list) and all(kind in _ATTENTION for kind in kinds)


def _fits_granitemoe(stated: Config) -> bool:
    """That architecture cannot leave out RoPE. `granite` can, and takes experts too."""
    return stated.get("num_local_experts") != 0 and _has_rope(stated)


def _half(name: str, index: int) -> Callable[[Request], Weights]:
    def origin(request: Request) -> Weights:
        *stack, height, width = request.shape
        return request.take(name, *stack, 2 * height, width).part(index * height, height)

    return origin


def _gated(module: str, suffix: str = "") -> dict[str, Origin]:
    """The gate and the up projection are the halves of one tensor."""
    return {
        f"ffn_gate{suffix}.weight": _half(f"{module}.input_linear.weight", 0),
        f"ffn_up{suffix}.weight": _half(f"{module}.input_linear.weight", 1),
        f"ffn_down{suffix}.weight": f"{module}.output_linear.weight",
    }


_GRANITE = Family(
    "granite",
    _granite,
    {**DECODER, **PAIRED, "rope_freqs": llama3_factors},
    usual(vocab=32000, width=4096, ffn=11008, blocks=32, heads=32, context=2048),
    has_llama_bias,
)
_MOE = replace(
    _GRANITE,
    architecture="granitemoe",
    hparams=_granitemoe,
    tensors={
        **_GRANITE.tensors,
        "ffn_gate_inp": "block_sparse_moe.router.layer",
        **_gated("block_sparse_moe", "_exps"),
        **_gated("shared_mlp", "_shexp"),
    },
    defaults={**_GRANITE.defaults, "num_local_experts": 8, "num_experts_per_tok": 2},
)
_HYBRID = replace(
    _MOE,
    architecture="granitehybrid",
    hparams=_granitehybrid,
    tensors={**_MOE.tensors, **_gated("shared_mlp"), **mamba2_mixer("mamba")},
    defaults={**_MOE.defaults, "shared_intermediate_size": 1024}
    | {"mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4},
)
# Some models of the hybrid class have attention in every block.
_ATTENDING_MOE = replace(_HYBRID, architecture="granitemoe", hparams=_granite4)
_ATTENDING = replace(_ATTENDING_MOE, architecture="granite", sibling=(_fits_granitemoe, _ATTENDING_MOE))

TYPES = {
    "granite": _GRANITE,
    "granitemoe": _MOE,
    "granitemoeshared": _MOE,
    "granitemoehybrid": replace(_HYBRID, sibling=(_has_no_mamba, _ATTENDING)),
}
