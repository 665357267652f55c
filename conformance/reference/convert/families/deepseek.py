"""DeepSeek V2 and V3, and GLM-4.5, which has their experts and MTP blocks."""

from dataclasses import replace
from typing import Any

from ....architectures import Slot
from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Origin, Request, aliases
from ..rope import rope_hparams, rope_of
from ..weights import Weights
from .shared import DECODER, decoder_hparams, expert_hparams, gated_ffn, has_attention_bias, head_length, sizes

_GATING = {"softmax": k.SOFTMAX, "sigmoid": k.SIGMOID}
_TENSORS: dict[str, Origin] = {
    **DECODER,
    **gated_ffn("mlp.shared_experts", "_shexp"),
    "exp_probs_b.bias": "mlp.gate.e_score_correction_bias",
    **{f"nextn.{name}": name for name in ("eh_proj", "enorm", "hnorm", "embed_tokens")},
    **{f"nextn.shared_head_{name}": f"shared_head.{name}" for name in ("head", "norm")},
}


def _routed(config: Config) -> Hparams:
    config.only("moe_layer_freq", 1)
    if str(config.get("scoring_func")) not in _GATING:
        config.reject("scoring_func", " or ".join(_GATING))
    is_grouped = config.get("topk_method") != "greedy" and config.count("n_group", 1) > 1
    if is_grouped and config.get("topk_method") == "group_limited_greedy":
        config.notes.append("llama.cpp ranks a group of experts by its best two, and this model by its best one")
    return {
        **decoder_hparams(config),
        **rope_hparams(config),
        **expert_hparams(config),
        k.EXPERT_SHARED_COUNT: config.count("n_shared_experts", 0, least=0),
        k.LEADING_DENSE_BLOCK_COUNT: config.count("first_k_dense_replace", 0, least=0),
        k.EXPERT_WEIGHTS_SCALE: config.number("routed_scaling_factor", 1.0),
        k.EXPERT_WEIGHTS_NORM: config.flag("norm_topk_prob"),
        k.EXPERT_GATING_FUNC: _GATING[config.get("scoring_func")],
        k.EXPERT_GROUP_COUNT: config.count("n_group") if is_grouped else None,
        k.EXPERT_GROUP_USED_COUNT: config.count("topk_group") if is_grouped else None,
    }


def _deepseek(config: Config) -> Hparams:
    config.only("rope_interleave", True)
    rope, found = rope_of(config), _routed(config)
    latent, rotated = config.count("kv_lora_rank", 512), config.count("qk_rope_head_dim", 64)
    if rope.get("rope_type") == "yarn":
        # llama.cpp scales the whole of a latent head, so it cannot follow a config that scales the rotated part alone.
        whole = rope.number("mscale_all_dim", 0)
        if not whole or rope.number("mscale", 0) != whole or rope.get("attention_factor", 1) != 1:
            rope.reject("mscale", "above 0 and equal to mscale_all_dim, with no attention_factor, as llama.cpp assumes")
        found |= {k.YARN_LOG_MULTIPLIER: 0.1 * whole, k.ROPE_SCALING_ATTN_FACTOR: None}
    return found | {
        k.STATED_VOCAB_SIZE: config.count("vocab_size"),
        k.Q_LORA_RANK: config.count("q_lora_rank", 0, least=0),
        k.KV_LORA_RANK: latent,
        k.HEAD_COUNT_KV: 1,
        k.KEY_LENGTH: latent + rotated,
        k.VALUE_LENGTH: latent,
        k.KEY_LENGTH_MLA: config.count("qk_nope_head_dim", 128) + rotated,
        k.VALUE_LENGTH_MLA: config.count("v_head_dim", 128),
        k.ROPE_DIMENSION_COUNT: rotated,
    }


def _up_projections(request: Request) -> tuple[Weights, Weights]:
    """Each head's keys, turned so that they can be absorbed into the query, and its values."""
    model = request.model
    keys, values = model[k.KEY_LENGTH_MLA] - model.rope_length, model[k.VALUE_LENGTH_MLA]
    both = request.take("self_attn.kv_b_proj", model.heads * (keys + values), model[k.KV_LORA_RANK])
    heads = both.reshaped(model.heads, keys + values, both.width)
    return heads.part(0, keys).transposed(), heads.part(keys, values)


def _glm(config: Config) -> Hparams:
    rotated = int(head_length(config) * rope_of(config).number("partial_rotary_factor", 0.5))
    return _routed(config) | {k.ROPE_DIMENSION_COUNT: rotated}


def _dense_lead(stated: Config) -> dict[str, Any]:
    """GLM-4.7-Flash's class lists each block's kind. A dense block after the lead is then refused for its tensors."""
    kinds = stated.get("mlp_layer_types")
    return {**_V2.respelled(stated), "first_k_dense_replace": kinds.count("dense") if isinstance(kinds, list) else 1}


def _needs(config: Config, slot: Slot) -> bool:
    if slot.local_name == "exp_probs_b.bias":
        return bool(config.get("topk_method") == "noaux_tc")
    if slot.local_name in ("attn_q_norm.weight", "attn_k_norm.weight"):
        return config.flag("use_qk_norm")
    return slot.local_name == "nextn.shared_head_norm.weight" or has_attention_bias(config, slot)


_V2 = Family(
    "deepseek2",
    _deepseek,
    {
        **_TENSORS,
        "attn_q_a": "self_attn.q_a_proj",
        "attn_q_a_norm": "self_attn.q_a_layernorm",
        "attn_q_b": "self_attn.q_b_proj",
        "attn_kv_a_mqa": "self_attn.kv_a_proj_with_mqa",
        "attn_kv_a_norm": "self_attn.kv_a_layernorm",
        "attn_k_b": lambda request: _up_projections(request)[0],
        "attn_v_b": lambda request: _up_projections(request)[1],
    },
    {
        **sizes(vocab=102400, width=4096, ffn=11008, blocks=32, heads=32),
        "head_dim": 64,
        "n_routed_experts": 64,
        "moe_intermediate_size": 1407,
        "max_position_embeddings": 2048,
        "q_lora_rank": 1536,
        "n_shared_experts": 2,
        "scoring_func": "softmax",
        "topk_method": "greedy",
    },
    needs=_needs,
    mtp_count="num_nextn_predict_layers",
    respelled=aliases(num_local_experts="n_routed_experts", num_mtp_layers="num_nextn_predict_layers"),
)
_V3_ROUTING = {
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "norm_topk_prob": True,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
}
_V3_DEFAULTS = {
    **sizes(vocab=129280, width=7168, ffn=18432, blocks=61, heads=128),
    "head_dim": 64,
    "n_routed_experts": 256,
    "moe_intermediate_size": 2048,
    "max_position_embeddings": 4096,
    "q_lora_rank": 1536,
    "first_k_dense_replace": 3,
    "routed_scaling_factor": 2.5,
    "n_group": 8,
    "topk_group": 4,
}
_GLM_DEFAULTS = {
    **sizes(vocab=151552, width=4096, ffn=10944, blocks=46, heads=96, num_key_value_heads=8),
    "n_routed_experts": 128,
    "moe_intermediate_size": 1408,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "first_k_dense_replace": 1,
    "topk_group": 1,
}
_GLM_LITE_DEFAULTS = {
    **sizes(vocab=154880, width=2048, ffn=10240, blocks=47, heads=20, max_position_embeddings=202752),
    "head_dim": 64,
    "qk_nope_head_dim": 192,
    "v_head_dim": 256,
    "q_lora_rank": 768,
    "n_routed_experts": 64,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 1536,
    "routed_scaling_factor": 1.8,
    "rms_norm_eps": 1e-5,
    "topk_group": 1,
}

TYPES = {
    "deepseek_v2": _V2,
    "deepseek_v3": replace(_V2, defaults=_V3_ROUTING | _V3_DEFAULTS),
    "glm4_moe_lite": replace(_V2, defaults=_V3_ROUTING | _GLM_LITE_DEFAULTS, respelled=_dense_lead),
    "glm4_moe": replace(
        _V2, architecture="glm4moe", hparams=_glm, tensors=_TENSORS, defaults=_V3_ROUTING | _GLM_DEFAULTS
    ),
}
