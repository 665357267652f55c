"""A tiny checkpoint for each decoder beyond the first families, with its config as publishers spell it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .case import CheckpointCase, Contents
from .families import LLAMA, SPM
from .tokenizers import Files, byte_level

_IDS = {name: value for name, value in LLAMA.config.items() if name.endswith(("_token_id", "vocab_size"))}
_WIDE = {**_IDS, "hidden_size": 64, "num_hidden_layers": 2, "tie_word_embeddings": False}
_BLOCKS = {**_WIDE, "intermediate_size": 96, "num_attention_heads": 4, "max_position_embeddings": 256}
# An epsilon this large shows in the outputs.
_EPSILON = 1e-3
_ROTARY = {**_BLOCKS, "num_key_value_heads": 2, "rope_theta": 500.0}
_RMS = {**_ROTARY, "rms_norm_eps": _EPSILON}
_LAYER_NORM = {**_ROTARY, "layer_norm_eps": _EPSILON}
_TIED = {"tie_word_embeddings": True}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_LLAMA3_ROPE = {**_YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_SLIDING = {"sliding_window": 5, "layer_types": ["full_attention", "sliding_attention"]}
_LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 48}


def _case(
    name: str, class_name: str, tokenizer: Callable[[], Files] | str, *settings: dict[str, Any], **others: Any
) -> CheckpointCase:
    """`name` is the model type, and then any variant. A string for `tokenizer` is a byte-level BPE's pre-tokenizer."""
    model_type, _, variant = name.partition("/")
    merged = {key: value for each in (*settings, others) for key, value in each.items()}
    if "rope_parameters" in merged:
        del merged["rope_theta"]
    config = {"model_type": model_type, "architectures": [class_name.replace("*", "ForCausalLM")], **merged}
    files = partial(byte_level, tokenizer) if isinstance(tokenizer, str) else tokenizer
    return CheckpointCase(variant or "base", config, files)


def _with_tower(case: CheckpointCase, **tower: Any) -> CheckpointCase:
    """The config of a model that also sees. The checkpoint has the text model's weights alone."""
    outer = ("model_type", "architectures", "tie_word_embeddings")
    text = {name: value for name, value in case.config.items() if name not in outer}
    return replace(case, config={name: case.config[name] for name in outer} | {"text_config": text, **tower})


def _pack_experts(contents: Contents) -> None:
    """Codes and exponents in place of the experts' weights, taken from their bits."""
    contents.config["quantization_config"] = {"quant_method": "mxfp4"}
    for name in [name for name in contents.tensors if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        weights = contents.tensors.pop(name).swapaxes(1, 2)
        bits = (np.abs(weights) * 2**20).astype(np.uint32).reshape(*weights.shape[:2], -1, 32)
        contents.encoded[f"{name}_blocks"] = np.ascontiguousarray(bits[..., :16] % 256, np.uint8)
        contents.encoded[f"{name}_scales"] = np.ascontiguousarray(121 + bits[..., 16] % 3, np.uint8)


_GPT_OSS = _case(
    "gpt_oss",
    "GptOss*",
    "gpt-4o",
    _RMS,
    _LOCAL_EXPERTS,
    sliding_window=5,
    head_dim=24,
    rope_scaling=_YARN | {"truncate": True},
)
_LLAMA4 = {"num_hidden_layers": 4, "interleave_moe_layer_step": 2, "intermediate_size_mlp": 80, "head_dim": 24}
_MINISTRAL_ROPE = _YARN | {
    "rope_theta": 500.0,
    "original_max_position_embeddings": 8,
    "factor": 32.0,
    "beta_fast": 0.75,
    "beta_slow": 0.125,
    "mscale": 1.0,
    "mscale_all_dim": 1.2,
    "llama_4_scaling_beta": 0.25,
}
_SHARED_EXPERT = {**_EXPERTS, "shared_expert_intermediate_size": 80}
_DELTA_NET = {
    "head_dim": 32,
    "partial_rotary_factor": 0.5,
    "full_attention_interval": 2,
    # The delta rule's own epsilon is 1e-6, and llama.cpp takes this one for it.
    "rms_norm_eps": 2e-6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 3,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
}
_TOWER = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2, "patch_size": 2, "out_hidden_size": 64}
_QWEN25_VL = {
    # llama.cpp ignores it.
    "rms_norm_eps": 1e-6,
    "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]},
    "vision_config": _TOWER,
}
_QWEN3_VL = {"head_dim": 24, "rope_scaling": {"rope_type": "default", "mrope_section": [4, 4, 4]}}
_DEEPSTACK = _TOWER | {"num_position_embeddings": 4, "deepstack_visual_indexes": [0]}
_GLM = {"head_dim": 16, "partial_rotary_factor": 0.75, "attention_bias": True}
_GRANITE = {
    **_RMS,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.2,
    "residual_multiplier": 0.6,
    "logits_scaling": 2.5,
}
_MAMBA2 = {
    "mamba_n_heads": 8,
    "mamba_n_groups": 2,
    "mamba_d_state": 24,
    "mamba_d_conv": 3,
    "mamba_chunk_size": 8,
    "mamba_expand": 2,
}
_GRANITE4 = {**_GRANITE, **_MAMBA2, **_LOCAL_EXPERTS, "shared_intermediate_size": 80}
_NEMOTRON_H = {
    **_BLOCKS,
    "num_hidden_layers": 3,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "layer_norm_epsilon": _EPSILON,
    "mamba_num_heads": 12,
    "mamba_head_dim": 16,
    "ssm_state_size": 24,
    "n_groups": 2,
    "expand": 2,
    "conv_kernel": 3,
    "chunk_size": 8,
}
_NEMOTRON_EXPERTS = {
    "hybrid_override_pattern": "M*E",
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 48,
    "moe_shared_expert_intermediate_size": 80,
    "moe_latent_size": 32,
    "routed_scaling_factor": 2.5,
    "n_shared_experts": 1,
    "norm_topk_prob": True,
    "n_group": 2,
    "topk_group": 1,
    "num_nextn_predict_layers": 1,
}
_LFM2 = {**_ROTARY, **_TIED, "norm_eps": _EPSILON, "conv_L_cache": 4, "layer_types": ["conv", "full_attention"]}
_ADJUSTED_FFN = {
    "block_ff_dim": 100,
    "block_auto_adjust_ff_dim": True,
    "block_ffn_dim_multiplier": 1.0,
    "block_multiple_of": 32,
}
_FALCON = {
    **_WIDE,
    "num_attention_heads": 4,
    "ffn_hidden_size": 96,
    "layer_norm_epsilon": _EPSILON,
    "max_position_embeddings": 256,
    "rope_theta": 500.0,
}
_NEOX = {**_BLOCKS, "layer_norm_eps": _EPSILON, "rotary_pct": 0.5, "rotary_emb_base": 500}
_BLOOM = {**_IDS, "n_embed": 64, "n_layer": 2, "n_head": 4, "layer_norm_epsilon": _EPSILON}
_MAMBA = {**_WIDE, "state_size": 24, "conv_kernel": 3, "time_step_rank": 6, "layer_norm_epsilon": _EPSILON}
_JAMBA = {
    **_BLOCKS,
    "num_key_value_heads": 2,
    "rms_norm_eps": _EPSILON,
    "num_experts": 4,
    "num_experts_per_tok": 3,
    "attn_layer_period": 2,
    "attn_layer_offset": 1,
    "expert_layer_period": 3,
    "expert_layer_offset": 0,
    "mamba_d_state": 24,
    "mamba_d_conv": 3,
    "mamba_dt_rank": 6,
    "mamba_expand": 2,
    "use_mamba_kernels": False,
}
_FALCON_H1 = {
    "head_dim": 24,
    "mamba_d_ssm": 96,
    "mamba_d_head": 12,
    "mamba_rms_norm": True,
    "mamba_norm_before_gate": False,
    "embedding_multiplier": 3.0,
    "lm_head_multiplier": 0.4,
    "key_multiplier": 0.7,
    "attention_in_multiplier": 1.3,
    "attention_out_multiplier": 0.8,
    "ssm_in_multiplier": 1.2,
    "ssm_out_multiplier": 0.6,
    "ssm_multipliers": [0.5, 0.75, 1.25, 1.5, 0.9],
    "mlp_multipliers": [1.4, 0.7],
}
_ERNIE_EXPERTS = {"moe_num_experts": 4, "moe_k": 2, "moe_intermediate_size": 16, "moe_num_shared_experts": 3}

DECODER_CASES = (
    _GPT_OSS,
    _case(
        "llama4_text",
        "Llama4*",
        "llama4",
        _RMS,
        _LLAMA4,
        num_local_experts=4,
        num_experts_per_tok=1,
        rope_scaling=_LLAMA3_ROPE,
    ),
    _case("ministral3", "Ministral3*", "tekken", _RMS, head_dim=24, rope_parameters=_MINISTRAL_ROPE),
    _case("qwen2_moe", "Qwen2Moe*", "qwen2", _RMS, _SHARED_EXPERT),
    _case("qwen3_next", "Qwen3Next*", "qwen2", _RMS, _SHARED_EXPERT, _DELTA_NET, mtp_num_hidden_layers=1),
    _case("qwen2_5_vl", "Qwen2_5_VLForConditionalGeneration", "qwen2", _RMS, _QWEN25_VL),
    _with_tower(
        _case("qwen3_vl", "Qwen3VLForConditionalGeneration", "qwen2", _RMS, _QWEN3_VL), vision_config=_DEEPSTACK
    ),
    _with_tower(
        _case("qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration", "qwen2", _RMS, _QWEN3_VL, _EXPERTS),
        vision_config=_DEEPSTACK,
    ),
    _case("glm4", "Glm4*", "glm4", _RMS, _GLM, head_dim=24),
    _case("glm", "Glm*", "glm4", _RMS, _GLM),
    _case("granite", "Granite*", "refact", _GRANITE, attention_bias=True, mlp_bias=True),
    _case("granitemoe", "GraniteMoe*", "refact", _GRANITE, _LOCAL_EXPERTS, _TIED),
    _case("granitemoehybrid", "GraniteMoeHybrid*", "dbrx", _GRANITE4, layer_types=["mamba", "attention"]),
    _case(
        "granitemoehybrid/granite4",
        "GraniteMoeHybrid*",
        "dbrx",
        _GRANITE4,
        layer_types=["attention"] * 2,
        position_embedding_type="rope",
        num_local_experts=0,
        num_experts_per_tok=0,
    ),
    _case("nemotron_h", "NemotronH*", "tekken", _NEMOTRON_H, hybrid_override_pattern="M*-"),
    _case("nemotron_h", "NemotronH*", "tekken", _NEMOTRON_H, _NEMOTRON_EXPERTS),
    _case("lfm2", "Lfm2*", "lfm2", _LFM2, _ADJUSTED_FFN, full_attn_idxs=[1]),
    _case("lfm2_moe", "Lfm2Moe*", "lfm2", _LFM2, _EXPERTS, num_dense_layers=1),
    _case("olmo", "Olmo*", "olmo", _ROTARY, clip_qkv=1.5),
    _case("olmo2", "Olmo2*", "dbrx", _RMS),
    _case("olmo3/olmo3", "Olmo3*", "dbrx", _RMS, _SLIDING, rope_theta=500000.0, rope_scaling=_YARN),
    _case("olmoe", "Olmoe*", "olmo", _RMS, num_key_value_heads=4, num_experts=4, num_experts_per_tok=2),
    _case("cohere", "Cohere*", "command-r", _LAYER_NORM, _TIED, logit_scale=0.75),
    _case(
        "cohere2",
        "Cohere2*",
        "command-r",
        _LAYER_NORM,
        _TIED,
        num_hidden_layers=4,
        sliding_window=5,
        logit_scale=0.75,
        rotary_pct=1.0,
    ),
    _case("stablelm", "StableLm*", "stablelm2", _LAYER_NORM, use_qkv_bias=True, partial_rotary_factor=0.5),
    _case(
        "exaone4",
        "Exaone4*",
        "exaone4",
        _RMS,
        sliding_window=None,
        layer_types=["full_attention"] * 2,
        rope_scaling=_LLAMA3_ROPE,
    ),
    _case("smollm3", "SmolLM3*", "smaug-bpe", _RMS, _TIED, num_hidden_layers=4),
    _case("arcee", "Arcee*", "llama-bpe", _RMS, rope_scaling=_YARN),
    _case("seed_oss", "SeedOss*", "seed-coder", _RMS, head_dim=24),
    _case(
        "minimax_m2",
        "MiniMaxM2*",
        "minimax-m2",
        _RMS,
        _LOCAL_EXPERTS,
        head_dim=24,
        rotary_dim=12,
        scoring_func="sigmoid",
    ),
    _case("phi", "Phi*", "phi-2", _LAYER_NORM, partial_rotary_factor=0.75),
    _case("falcon", "Falcon*", "falcon", _FALCON, _TIED),
    _case("falcon/40b", "Falcon*", "falcon", _FALCON, new_decoder_architecture=True, num_kv_heads=2),
    _case("gpt_neox", "GPTNeoX*", "olmo", _NEOX, use_parallel_residual=False),
    _case("bloom", "Bloom*", "bloom", _BLOOM),
    _case("starcoder2", "Starcoder2*", "starcoder", _ROTARY, _TIED, norm_epsilon=_EPSILON),
    _case("mamba", "Mamba*", "olmo", _MAMBA, _TIED),
    _case("jamba", "Jamba*", SPM, _JAMBA),
    _case("falcon_h1", "FalconH1*", "falcon-h1", _RMS, _MAMBA2, _FALCON_H1),
    _case("ernie4_5", "Ernie4_5*", SPM, _RMS, _TIED, head_dim=24),
    _case(
        "ernie4_5_moe", "Ernie4_5_Moe*", SPM, _RMS, _TIED, _ERNIE_EXPERTS, moe_layer_interval=1, moe_layer_start_index=1
    ),
)
# transformers runs MXFP4 only in BF16, so this is a form, to be held against its weights as floats.
GPT_OSS_MXFP4 = replace(_GPT_OSS, variant="mxfp4", change=_pack_experts)
