"""Settings that several cases share, or that would not fit in one."""

from . import layouts
from .case import ABSENT

SLIDING, FULL, LINEAR, INDEXED = "sliding_attention", "full_attention", "linear_attention", "indexed_attention"
ALTERNATING = [SLIDING, FULL] * 2
DENSE_FIRST = ["dense", "sparse", "sparse", "sparse"]

STRETCHED = {"rope_type": "linear", "factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
DEEPSEEK_YARN = YARN | {"mscale": 0.7, "mscale_all_dim": 0.7}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1 + pair / 10 for pair in range(8)],
    "long_factor": [1.5 + pair / 2 for pair in range(8)],
}

GROUPS = {"n_group": 4, "topk_group": 2}
# Latent attention has as many KV heads as heads.
LATENT = {"num_key_value_heads": 4}
BIASES = {"attention_bias": True, "mlp_bias": True}
GRANITE = {"embedding_multiplier": 3.0, "logits_scaling": 2.0, "residual_multiplier": 0.6, "attention_multiplier": 0.4}
GEMMA = {"query_pre_attn_scalar": 32}
GEMMA3 = GEMMA | {"num_hidden_layers": 6}
# llama.cpp has it built in that 20 blocks keep a cache.
GEMMA3N = {"num_hidden_layers": 25, "num_kv_shared_layers": 5, "stored": layouts.unused_keys_and_values}
GEMMA4 = {"layer_types": ALTERNATING, "global_head_dim": 64, "final_logit_softcapping": 2.0}
PER_LAYER_INPUT = {"hidden_size_per_layer_input": 16}
T5 = {"decoder_start_token_id": 0, "relative_attention_num_buckets": 8}
HYBRID = [LINEAR, FULL, LINEAR, LINEAR]
INKLING = {
    "swa_head_dim": 32,
    "d_rel": 8,
    "rel_extent": 16,
    "log_scaling_n_floor": 8,
    "mlp_gate_softcap": 1.5,
    "mlp_up_softcap": 2.0,
    "qk_l2_clip_threshold": 4.0,
    "rel_l2_clip_threshold": 2.0,
    "n_layers_per_attn_res_block": 2,
    "layer_types": ["hybrid_sliding", "hybrid"] * 2,
}
INKLING_LOOP = INKLING | {
    "num_hidden_layers": 6,
    "layer_types": ["hybrid_sliding", "hybrid"] * 3,
    "loop_config": {"core_start": 2, "core_end": 4, "num_passes": 3, "gate_rank": 8, "is_varloop": False},
}
QWEN4 = {
    "hc_lowrank": 8,
    "indexer_n_heads": 16,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 12,
    "indexer_compress_ratio": 4,
    "output_gate_type": "sigmoid",
    "rope": {"partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]},
    "published": {"layer_types": [LINEAR] * 3 + [FULL]},
}
NGRAMS = {"ple_layer_ids": [2], "heads_per_ngram": 2, "ngram_vocab_size_base": 100, "split_ngram_parts": 2}
DOTS3 = {
    "layer_types": [INDEXED, SLIDING] * 2,
    "shared_experts_intermediate_size": 32,
    "swa_num_attention_heads": 2,
    "swa_num_key_value_heads": 2,
    "swa_q_lora_rank": 48,
    "swa_kv_lora_rank": 64,
    "swa_head_dim": 48,
    "swa_qk_nope_head_dim": 32,
    "swa_qk_rope_head_dim": 16,
    "swa_v_head_dim": 16,
    "published": {
        "scoring_func": "sigmoid",
        "sliding_window_size": 5,
        "num_hidden_layers": 4,
        "rope_parameters": ABSENT,
        "rope_theta": 100.0,
        "swa_rope_theta": 30.0,
        "first_k_dense_replace": 1,
        "apply_mla_qkv_lora_rescale": True,
    },
    "rope_parameters": {
        INDEXED: {"rope_type": "default", "rope_theta": 100.0},
        SLIDING: {"rope_type": "default", "rope_theta": 30.0},
    },
    **LATENT,
}
# For classes whose RoPE base the script drops.
USUAL_BASE = {"rope_theta": 10000.0}
SIGMOID = {"scoring_func": "sigmoid"}
LABELS = {"id2label": {0: "a", 1: "b", 2: "c"}}
# llama.cpp has the range of the image tokens built in.
CHAMELEON = {
    "vocabulary_map": {"<image>": 0} | {f"IMGIMG{token}Z": token for token in range(4, 8196)},
    "vocab_size": 8500,
    "constrain": layouts.same_norm_for_every_head,
    "num_key_value_heads": 4,
}
FALCON = {"ffn_hidden_size": 256, "rope": USUAL_BASE}
MODERN_BERT = {"local_attention": 10, "published": {"layer_norm_eps": 0.01, "global_attn_every_n_layers": 3}}
KDA = {"head_dim": 16, "num_heads": 4, "short_conv_kernel_size": 4}
KIMI = {
    "layer_types": HYBRID,
    "published": {
        "linear_attn_config": KDA | {"full_attn_layers": [2]},
        "first_k_dense_replace": 1,
        "moe_router_activation_func": "sigmoid",
    },
    **LATENT,
}
DENSE_MLP = (r"block_sparse_moe\.(\w+_proj)", r"mlp.\1")
NEMOTRON_H = {"use_mamba_kernels": False}
QWEN35 = {"head_dim": 32, "rope": {"mrope_section": [2, 1, 1]}}
MIMO = {
    "swa_head_dim": 24,
    "swa_v_head_dim": 16,
    "swa_num_attention_heads": 4,
    "swa_num_key_value_heads": 4,
    "topk_method": "noaux_tc",
    "hybrid_layer_pattern": [0, 1, 1, 0],
    "layernorm_epsilon": 0.01,
    "rope_parameters": ABSENT,
    "rope_theta": 100.0,
    "swa_rope_theta": 30.0,
    "partial_rotary_factor": 0.334,
    **SIGMOID,
}
FALCON_H1_MULTIPLIERS = {
    "embedding_multiplier": 3.0,
    "lm_head_multiplier": 0.5,
    "mlp_multipliers": [0.7, 1.3],
    "key_multiplier": 0.6,
    "attention_in_multiplier": 1.2,
    "attention_out_multiplier": 0.8,
    "ssm_multipliers": [0.7, 0.8, 0.9, 1.1, 1.2],
    "ssm_in_multiplier": 1.4,
    "ssm_out_multiplier": 0.9,
}
TEXT_WIDTH = {"vision_config": {"text_hidden_size": 64}}


def named(registered):
    """For a class that the script knows by another name."""
    return {"architectures": [registered]}


def sections(*sizes):
    return {"mrope_section": list(sizes)}
