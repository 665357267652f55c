"""Shrink any config of transformers, with values at which a mistake in the forward pass shows."""

import copy
import dataclasses

# The vocabulary is that of the tiny checkpoints' tokenizers, which can then be lent to these models.
VOCABULARY, WIDTH, HEADS, BLOCKS = 384, 64, 4, 4

# A config gets each of these that its class has.
_BY_VALUE = [
    (VOCABULARY, "vocab_size vocab_size_per_layer_input unpadded_vocab_size"),
    (WIDTH, "hidden_size n_embd d_model dim"),
    (BLOCKS, "num_hidden_layers n_layer n_layers num_layers num_decoder_layers"),
    (HEADS, "num_attention_heads n_head n_heads num_heads swa_num_attention_heads"),
    (2, "num_key_value_heads swa_num_key_value_heads"),
    (16, "d_kv"),
    (96, "intermediate_size intermediate_size_mlp dense_intermediate_size ffn_hidden_size hidden_dim d_ff"),
    (256, "max_position_embeddings n_positions max_seq_len model_max_length original_max_position_embeddings"),
    (0.01, "rms_norm_eps layer_norm_eps layer_norm_epsilon norm_eps norm_epsilon"),
    (5, "sliding_window sliding_window_size"),
    (2.0, "final_logit_softcapping"),
    (1.5, "attn_logit_softcapping"),
    # Experts.
    (8, "num_experts num_local_experts n_routed_experts moe_num_experts"),
    (3, "num_experts_per_tok num_experts_per_token moe_k moe_topk"),
    (32, "moe_intermediate_size"),
    (48, "shared_expert_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size"),
    (1, "first_k_dense_replace num_dense_layers n_group topk_group"),
    (1.7, "routed_scaling_factor route_scale router_scaling_factor moe_routed_scaling_factor"),
    (0, "num_nextn_predict_layers"),
    # Latent attention and its indexers. With few heads, an indexer's scores tie at 0.
    (48, "q_lora_rank"),
    (32, "kv_lora_rank"),
    (64, "index_head_dim"),
    (24, "qk_nope_head_dim"),
    (16, "v_head_dim qk_rope_head_dim index_n_heads"),
    (12, "index_topk"),
    # Recurrent layers.
    (16, "state_size mamba_d_state ssm_state_size mamba_d_head mamba_head_dim"),
    (8, "mamba_n_heads mamba_num_heads time_step_rank mamba_dt_rank chunk_size mamba_chunk_size"),
    (2, "mamba_n_groups n_groups linear_num_key_heads"),
    (16, "linear_key_head_dim linear_value_head_dim linear_head_dim"),
    (4, "linear_num_value_heads linear_num_heads"),
]
_SMALL = {name: value for value, names in _BY_VALUE for name in names.split()}
_SPECIAL_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
# These switch something on, so they stay off where a class has them off.
_SWITCHES = {"sliding_window", "final_logit_softcapping", "attn_logit_softcapping", "q_lora_rank", "qk_rope_head_dim"}


def tiny_config(config_class, case):
    from transformers import CONFIG_MAPPING

    if "text_config" not in config_class.sub_configs:
        return _text_config(CONFIG_MAPPING[case.text_type] if case.text_type else config_class, case)
    text_class = CONFIG_MAPPING[case.text_type] if case.text_type else config_class.sub_configs["text_config"]
    if not dataclasses.is_dataclass(text_class):
        text_class = type(config_class().text_config)
    text = _text_config(text_class, case)
    tied = {"tie_word_embeddings": text.tie_word_embeddings} if hasattr(text, "tie_word_embeddings") else {}
    return config_class(text_config=text.to_dict(), **tied | case.wrapper)


def _text_config(config_class, case):
    usual = config_class().to_dict()
    fields = {field.name for field in dataclasses.fields(config_class)}
    chosen = {name: value for name, value in (_SMALL | _SPECIAL_TOKENS).items() if name in fields}
    chosen = {name: value for name, value in chosen.items() if name not in _SWITCHES or usual.get(name)}
    if "head_dim" in fields and "kv_lora_rank" not in fields:
        divides_width = (usual.get("head_dim") or 0) * usual.get("num_attention_heads", 0) in (0, usual["hidden_size"])
        chosen["head_dim"] = WIDTH // HEADS * (1 if divides_width else 2)
    if usual.get("rope_parameters"):
        chosen["rope_parameters"] = _rope(usual["rope_parameters"], case.rope)
    return config_class(**copy.deepcopy(chosen | case.settings))


def _rope(usual, changes, base=100.0):
    if usual is None:
        return None
    if "rope_theta" not in usual:
        return {
            kind: _rope(each, {}, 30.0) if "sliding" in kind else _rope(each, changes) for kind, each in usual.items()
        }
    stretched = {"factor": 4.0, "original_max_position_embeddings": 64} if "factor" in usual else {}
    return {**usual, "rope_theta": base, **stretched, **copy.deepcopy(changes)}
