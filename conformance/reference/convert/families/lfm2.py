"""LFM2: short convolutions between attention blocks."""

from dataclasses import replace

from ....architectures import keys as k
from ....architectures.registry import architectures
from ..config import Config
from ..family import Family, Hparams
from ..rope import rope_hparams
from .assumptions import kv_heads_where, usual
from .origins import NUMBERED_PROJECTIONS, depthwise, numbered_experts
from .shared import DECODER, decoder_hparams, expert_hparams


def _attends(config: Config) -> list[bool]:
    if config.get("layer_types") is not None or (listed := config.get("full_attn_idxs")) is None:
        return [not is_convolution for is_convolution in config.layers_of("conv", 1)]
    if not isinstance(listed, list):
        config.reject("full_attn_idxs", "a list of block numbers")
    return [index in listed for index in range(config.count("num_hidden_layers"))]


def _mixers(config: Config) -> Hparams:
    config.only("conv_bias", False)
    return {
        **decoder_hparams(config),
        **rope_hparams(config),
        **kv_heads_where(config, _attends(config)),
        k.RMS_EPSILON: config.number("norm_eps", 1e-5),
        architectures()["lfm2"].keys["shortconv.l_cache"]: config.count("conv_L_cache", 3),
    }


def _ffn_width(config: Config) -> int:
    """The config may give the width of an ungated FFN with as many weights, to be scaled and rounded up."""
    width = config.count("block_ff_dim", config.get("intermediate_size"))
    if not config.flag("block_auto_adjust_ff_dim", True):
        return width
    width = int(2 * width / 3)
    if config.get("block_ffn_dim_multiplier") is None:
        return width
    multiple = config.count("block_multiple_of", 256)
    return -(-int(config.positive("block_ffn_dim_multiplier") * width) // multiple) * multiple


def _lfm2moe(config: Config) -> Hparams:
    for name, fixed in (("norm_topk_prob", True), ("use_expert_bias", True), ("routed_scaling_factor", 1.0)):
        config.only(name, fixed)
    return {
        **_mixers(config),
        **expert_hparams(config),
        k.LEADING_DENSE_BLOCK_COUNT: config.count("num_dense_layers", 2, least=0),
        k.EXPERT_GATING_FUNC: k.SIGMOID,
    }


_COMMON = {"num_key_value_heads": 8, "rope_theta": 1e6, "tie_word_embeddings": True}
_LFM2 = Family(
    "lfm2",
    lambda config: _mixers(config) | {k.FEED_FORWARD_LENGTH: _ffn_width(config)},
    {
        **DECODER,
        "token_embd_norm": "embedding_norm",
        "attn_norm": "operator_norm",
        "attn_q_norm": "self_attn.q_layernorm",
        "attn_k_norm": "self_attn.k_layernorm",
        "attn_output": "self_attn.out_proj",
        "shortconv.conv": depthwise("conv.conv"),
        "shortconv.in_proj": "conv.in_proj",
        "shortconv.out_proj": "conv.out_proj",
        "ffn_norm": "ffn_norm",
        **{f"ffn_{part}": f"feed_forward.{number}" for part, number in NUMBERED_PROJECTIONS.items()},
        "ffn_gate_inp": "feed_forward.gate",
        "exp_probs_b.bias": "feed_forward.expert_bias",
        **numbered_experts("feed_forward.experts"),
    },
    usual(vocab=65536, width=2560, ffn=12288, blocks=32, heads=32, context=128000, block_ffn_dim_multiplier=1.0)
    | _COMMON,
    respelled=lambda stated: (
        {"tie_word_embeddings": stated.flag("tie_embedding")} if "tie_embedding" in stated.values else {}
    ),
)

TYPES = {
    "lfm2": _LFM2,
    "lfm2_moe": replace(
        _LFM2,
        architecture="lfm2moe",
        hparams=_lfm2moe,
        defaults=usual(vocab=65536, width=2048, ffn=7168, blocks=32, heads=32, context=128000, **_COMMON)
        | {"num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 1792},
    ),
}
