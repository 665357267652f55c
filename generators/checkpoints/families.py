"""A tiny checkpoint for each family. Sizes differ from one another, and settings from their defaults."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .case import CheckpointCase
from .tokenizers import BOS_ID, EOS_ID, VOCAB_SIZE, Files, byte_fallback, byte_level, sentencepiece, unigram, wordpiece

_IDS = {"vocab_size": VOCAB_SIZE, "bos_token_id": BOS_ID, "eos_token_id": EOS_ID, "pad_token_id": None}
_BLOCKS = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
_DECODER = {
    **_IDS,
    **_BLOCKS,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 2e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_LLAMA3_ROPE = {**_YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LONGROPE = {
    "original_max_position_embeddings": 2048,
    "max_position_embeddings": 8192,
    "rope_scaling": {
        "type": "longrope",
        **{f"{end}_factor": [1 + step * pair for pair in range(8)] for end, step in (("short", 0.25), ("long", 2.0))},
    },
}
_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
_QWEN35 = {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "mtp_num_hidden_layers": 1,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 3,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 500.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
_GEMMA = {"head_dim": 24, "query_pre_attn_scalar": 24, "sliding_window": 5, "tie_word_embeddings": True}
_GEMMA4 = {
    **_GEMMA,
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 32,
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": 0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 200.0},
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 500.0},
    },
}
_GEMMA4_SMALL = {
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "final_logit_softcapping": 20.0,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": VOCAB_SIZE,
}
_GEMMA4_MOE = {
    "enable_moe_block": True,
    "num_experts": 6,
    "top_k_experts": 3,
    "moe_intermediate_size": 32,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
}
_ROUTED = {
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "n_shared_experts": 2,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.5,
}
_GROUPED = {**_ROUTED, "n_group": 2, "topk_group": 1, "norm_topk_prob": True, "num_nextn_predict_layers": 1}
_LATENT = {
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 12,
    "v_head_dim": 24,
    "num_key_value_heads": 4,
    "rms_norm_eps": 1e-6,
}
_V2 = {
    "q_lora_rank": None,
    "topk_method": "greedy",
    "n_group": 1,
    "topk_group": 1,
    "scoring_func": "softmax",
    "rope_scaling": {**_YARN, "mscale": 0.707, "mscale_all_dim": 0.707},
}

SPM, _GEMMA_SPM = partial(sentencepiece, adds_space=True), partial(sentencepiece, adds_space=False)
FALLBACK, _GEMMA_FALLBACK = partial(byte_fallback, adds_space=True), partial(byte_fallback, adds_space=False)


def _named(model_type: str, class_name: str, *settings: dict[str, Any]) -> dict[str, Any]:
    merged = {name: value for each in settings for name, value in each.items()}
    if "rope_parameters" in merged:
        del merged["rope_theta"]
    return {"model_type": model_type, "architectures": [class_name], **merged}


def _decoder(
    variant: str, model_type: str, stem: str, tokenizer: Callable[[], Files] | str, *settings: dict[str, Any]
) -> CheckpointCase:
    """A string for `tokenizer` is the pre-tokenizer of a byte-level BPE."""
    files = partial(byte_level, tokenizer) if isinstance(tokenizer, str) else tokenizer
    stacked = model_type in ("qwen3_5_moe_text", "gemma4_text")
    return CheckpointCase(variant, _named(model_type, f"{stem}ForCausalLM", _DECODER, *settings), files, stacked)


_ASSISTANT = {
    "model_type": "gemma4_assistant",
    "architectures": ["Gemma4AssistantForCausalLM"],
    "backbone_hidden_size": 80,
    "use_ordered_embeddings": False,
    "tie_word_embeddings": True,
    "text_config": _named("gemma4_text", "Gemma4AssistantForCausalLM", _DECODER, _GEMMA4, {"num_kv_shared_layers": 4}),
}
_GPT2 = {"n_embd": 64, "n_inner": 96, "n_layer": 2, "n_head": 4, "n_positions": 256, "n_ctx": 256}
_MAMBA2 = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "expand": 2,
    "head_dim": 16,
    "num_heads": 8,
    "state_size": 32,
    "n_groups": 2,
    "conv_kernel": 3,
    "chunk_size": 8,
    "layer_norm_epsilon": 2e-5,
    "tie_word_embeddings": False,
}
_BERT = {"max_position_embeddings": 256, "layer_norm_eps": 3e-5, "type_vocab_size": 2, "vocab_size": VOCAB_SIZE}

LLAMA = _decoder("base", "llama", "Llama", SPM)
LLAMA_BPE = _decoder("llama3", "llama", "Llama", "llama-bpe", {"rope_scaling": _LLAMA3_ROPE})
GPT2 = CheckpointCase(
    "base", _named("gpt2", "GPT2LMHeadModel", _IDS, _GPT2, {"layer_norm_epsilon": 3e-5}), partial(byte_level, "gpt-2")
)
QWEN35 = _decoder("base", "qwen3_5_text", "Qwen3_5", "qwen35", _QWEN35)
DEEPSEEK_V3 = _decoder(
    "v3", "deepseek_v3", "DeepseekV3", "deepseek-v3", _GROUPED, _LATENT, {"q_lora_rank": 48, "scoring_func": "sigmoid"}
)

FAMILY_CASES = (
    LLAMA,
    LLAMA_BPE,
    _decoder("mistral", "mistral", "Mistral", FALLBACK, {"head_dim": 24, "sliding_window": None}),
    _decoder("mixtral", "mixtral", "Mixtral", SPM, {"num_local_experts": 6, "num_experts_per_tok": 3}),
    _decoder("linear-rope", "llama", "Llama", SPM, {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    _decoder("unigram", "llama", "Llama", unigram),
    _decoder("base", "qwen2", "Qwen2", SPM, {"tie_word_embeddings": True}),
    _decoder("yarn", "qwen2", "Qwen2", "qwen2", {"rope_scaling": _YARN}),
    _decoder("base", "qwen3", "Qwen3", SPM, {"head_dim": 24}),
    _decoder("base", "qwen3_moe", "Qwen3Moe", "qwen2", _EXPERTS, {"head_dim": 24, "norm_topk_prob": True}),
    QWEN35,
    _decoder(
        "base", "qwen3_5_moe_text", "Qwen3_5Moe", "qwen35", _QWEN35, _EXPERTS, {"shared_expert_intermediate_size": 48}
    ),
    _decoder(
        "base", "gemma2", "Gemma2", _GEMMA_SPM, _GEMMA, {"attn_logit_softcapping": 4.0, "final_logit_softcapping": 20.0}
    ),
    _decoder(
        "base",
        "gemma3_text",
        "Gemma3",
        _GEMMA_SPM,
        _GEMMA,
        {"sliding_window_pattern": 2, "rope_local_base_freq": 200.0},
    ),
    _decoder("base", "gemma4_text", "Gemma4", _GEMMA_FALLBACK, _GEMMA4, _GEMMA4_SMALL),
    _decoder("moe", "gemma4_text", "Gemma4", _GEMMA_FALLBACK, _GEMMA4, _GEMMA4_MOE),
    CheckpointCase("base", _ASSISTANT, _GEMMA_FALLBACK),
    _decoder("base", "phi3", "Phi3", SPM, {"original_max_position_embeddings": 256, "partial_rotary_factor": 0.75}),
    _decoder("longrope", "phi3", "Phi3", SPM, _LONGROPE),
    GPT2,
    CheckpointCase("base", _named("bert", "BertModel", _BLOCKS, _BERT), wordpiece),
    _decoder("v2", "deepseek_v2", "DeepseekV2", "deepseek-coder", _ROUTED, _LATENT, _V2),
    DEEPSEEK_V3,
    _decoder(
        "base", "glm4_moe", "Glm4Moe", "glm4", _GROUPED, {"head_dim": 24, "attention_bias": True, "use_qk_norm": True}
    ),
    CheckpointCase("base", _named("mamba2", "Mamba2ForCausalLM", _IDS, _MAMBA2), SPM),
)
