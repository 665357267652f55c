"""Mamba and FalconMamba, and Jamba, which adds attention and experts."""

from dataclasses import replace

from ....architectures import Slot
from ....architectures import keys as k
from ....architectures.families.mamba import NORMS_STEP_B_C
from ..config import Config
from ..family import Family, Hparams
from . import mamba
from .assumptions import kv_heads_where, usual
from .mixers import mamba_mixer, step_rank
from .shared import DECODER, decoder_hparams, expert_hparams, experts, gated_ffn

# A recurrent model has no limit. This is what llama.cpp's converter writes.
_CONTEXT_LENGTH = 1 << 20


def _mamba(config: Config) -> Hparams:
    config.only("hidden_act", "silu", "swish")
    config.only("use_conv_bias", True)
    config.only("use_bias", False)
    width = config.count("hidden_size")
    # A stated size wins: FalconMamba's config has an `expand` that does not fit its weights.
    config.only(*(("intermediate_size", 2 * width) if config.get("intermediate_size") else ("expand", 2)))
    return {
        k.BLOCK_COUNT: config.count("num_hidden_layers"),
        k.CONTEXT_LENGTH: _CONTEXT_LENGTH,
        k.EMBEDDING_LENGTH: width,
        k.FEED_FORWARD_LENGTH: 0,
        k.HEAD_COUNT: 0,
        k.RMS_EPSILON: config.number("layer_norm_epsilon", 1e-5),
        k.SSM_CONV_KERNEL: config.count("conv_kernel", 4),
        k.SSM_INNER_SIZE: 2 * width,
        k.SSM_STATE_SIZE: config.count("state_size", 16),
        k.SSM_TIME_STEP_RANK: step_rank(config, "time_step_rank"),
    }


def _falcon_mamba(config: Config) -> Hparams:
    found = _mamba(config) | {NORMS_STEP_B_C: True}
    if config.number("mixer_rms_eps", 1e-6) != found[k.RMS_EPSILON]:
        config.notes.append("llama.cpp takes layer_norm_epsilon for mixer_rms_eps, so outputs differ slightly")
    return found


def _is_due(config: Config, kind: str, block: int) -> bool:
    return block % config.count(f"{kind}_layer_period") == config.count(f"{kind}_layer_offset", least=0)


def _jamba(config: Config) -> Hparams:
    for name, fixed in (("mamba_conv_bias", True), ("mamba_proj_bias", False), ("mamba_expand", 2)):
        config.only(name, fixed)
    attends = [_is_due(config, "attn", block) for block in range(config.count("num_hidden_layers"))]
    return {
        **decoder_hparams(config),
        **expert_hparams(config),
        **kv_heads_where(config, attends),
        k.SSM_CONV_KERNEL: config.count("mamba_d_conv", 4),
        k.SSM_INNER_SIZE: 2 * config.count("hidden_size"),
        k.SSM_STATE_SIZE: config.count("mamba_d_state", 16),
        k.SSM_TIME_STEP_RANK: step_rank(config, "mamba_dt_rank"),
    }


def _has_router(config: Config, slot: Slot) -> bool:
    if slot.block is None or slot.local_name != "ffn_gate_inp.weight":
        return False
    return expert_hparams(config)[k.EXPERT_COUNT] > 1 and _is_due(config, "expert", slot.block)


_MAMBA2 = mamba.TYPES["mamba2"]
_MAMBA = Family(
    "mamba",
    _mamba,
    {name: origin for name, origin in _MAMBA2.tensors.items() if not name.startswith("ssm_")} | mamba_mixer("mixer"),
    {"vocab_size": 50280, "hidden_size": 768, "num_hidden_layers": 32, "tie_word_embeddings": True},
    root="backbone.",
)

TYPES = {
    "mamba": _MAMBA,
    "falcon_mamba": replace(_MAMBA, hparams=_falcon_mamba),
    "jamba": Family(
        "jamba",
        _jamba,
        {
            **DECODER,
            "output_norm": "final_layernorm",
            **mamba_mixer("mamba"),
            **{f"ssm_{part}_norm": f"mamba.{part}_layernorm" for part in ("dt", "b", "c")},
            "ffn_norm": "pre_ff_layernorm",
            **gated_ffn("feed_forward"),
            "ffn_gate_inp": "feed_forward.router",
            **{f"ffn_{part}_exps": experts(part, stacks="feed_forward.experts") for part in ("gate", "up", "down")},
        },
        usual(vocab=65536, width=4096, ffn=14336, blocks=32, heads=32, context=262144, num_key_value_heads=8)
        | {"num_experts": 16, "num_experts_per_tok": 2, "expert_layer_period": 2, "expert_layer_offset": 1}
        | {"attn_layer_period": 8, "attn_layer_offset": 4},
        _has_router,
    ),
}
