"""GPT-NeoX, Falcon, BLOOM, Phi-2 and StarCoder2: layer norms, and an ungated FFN with GELU."""

from collections.abc import Callable

import numpy as np

from ....architectures import keys as k
from ....architectures.families.gpt2 import PARALLEL_RESIDUAL
from ..config import Config
from ..family import Absent, Family, Hparams, Origin, Request
from ..rope import rope_hparams
from ..weights import Weights
from .assumptions import partial_rope, restated, usual
from .origins import own_head
from .shared import DECODER, QKV_BIASES, decoder_hparams, note_lost_window


def _gelu_decoder(config: Config, epsilon: str, activation: str = "hidden_act") -> Hparams:
    config.only(activation, "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh")
    return decoder_hparams(restated(config, hidden_act=None)) | {k.NORM_EPSILON: config.number(epsilon, 1e-5)}


def _gptneox(config: Config) -> Hparams:
    config.only("attention_bias", True)
    config = restated(
        config,
        rope_theta=config.positive("rotary_emb_base", 10000.0),
        partial_rotary_factor=config.number("rotary_pct", 0.25),
        num_key_value_heads=None,
    )
    parallel = {PARALLEL_RESIDUAL: config.flag("use_parallel_residual", True)}
    return _gelu_decoder(config, "layer_norm_eps") | rope_hparams(config) | partial_rope(config) | parallel


def _falcon(config: Config) -> Hparams:
    for name, fixed in (("alibi", False), ("parallel_attn", True), ("bias", False)):
        config.only(name, fixed)
    width, heads = config.count("n_embed", config.get("hidden_size")), config.count("num_attention_heads")
    if config.flag("new_decoder_architecture"):
        kv_heads = config.count("num_kv_heads", heads)
    else:
        config.only("num_ln_in_parallel_attn", 1)
        kv_heads = 1 if config.flag("multi_query", True) else heads
    ffn = config.count("ffn_hidden_size", 4 * width)
    config = restated(config, hidden_size=width, intermediate_size=ffn, num_key_value_heads=kv_heads)
    return _gelu_decoder(config, "layer_norm_epsilon", "activation") | rope_hparams(config)


def _bloom(config: Config) -> Hparams:
    config.only("apply_residual_connection_post_layernorm", False)
    width = config.count("n_embed", config.get("hidden_size"))
    config = restated(
        config,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=config.count("num_hidden_layers", config.get("n_layer")),
        num_attention_heads=config.count("num_attention_heads", config.get("n_head")),
        # ALiBi has no limit. This is the length that the released models were trained on.
        max_position_embeddings=config.count("seq_length", 2048),
    )
    return _gelu_decoder(config, "layer_norm_epsilon")


def _phi2(config: Config) -> Hparams:
    config.only("qk_layernorm", False)
    return _gelu_decoder(config, "layer_norm_eps") | rope_hparams(config) | partial_rope(config)


def _starcoder2(config: Config) -> Hparams:
    config.only("use_bias", True)
    note_lost_window(config)
    return _gelu_decoder(config, "norm_epsilon") | rope_hparams(config)


def _ungrouped(name: str) -> Callable[[Request], Weights]:
    """The stored rows go by KV head, each with its queries, key and value. llama.cpp wants all the queries first."""

    def origin(request: Request) -> Weights:
        model = request.model
        if model.heads * model.key_length != model.embd:
            request.config.reject("num_attention_heads", f"a divisor of the width, {model.embd}, with no head_dim")
        if model.heads % model.kv_heads:
            request.config.reject("num_kv_heads", f"a divisor of the {model.heads} heads")
        rows = np.arange(request.shape[0]).reshape(model.kv_heads, -1, model.key_length)
        return request.take(name).picked(np.concatenate([rows[:, :-2], rows[:, -2], rows[:, -1]], axis=None))

    return origin


def _fused_block(attention: str) -> dict[str, Origin]:
    return {
        "attn_norm": "input_layernorm",
        "attn_qkv": _ungrouped(f"{attention}.query_key_value"),
        "attn_output": f"{attention}.dense",
        "ffn_norm": "post_attention_layernorm",
        "ffn_up": "mlp.dense_h_to_4h",
        "ffn_down": "mlp.dense_4h_to_h",
    }


def _has_two_norms(config: Config) -> bool:
    return config.flag("new_decoder_architecture") and config.count("num_ln_in_parallel_attn", 2) == 2


def _second_norm(request: Request) -> Weights:
    if not _has_two_norms(request.config):
        raise Absent
    return request.take("ln_attn")


_BLOOM_NAMES = {"token_embd": "word_embeddings", "output_norm": "ln_f", "output": "lm_head"} | _fused_block(
    "self_attention"
)

TYPES = {
    "gpt_neox": Family(
        "gptneox",
        _gptneox,
        {
            "token_embd": "embed_in",
            "output_norm": "final_layer_norm",
            **own_head("embed_out", "embed_in"),
            **_fused_block("attention"),
        },
        usual(vocab=50432, width=6144, ffn=24576, blocks=44, heads=64, context=2048),
        ignored=r"\.attention\.(masked_)?bias$",
        root="gpt_neox.",
    ),
    "falcon": Family(
        "falcon",
        _falcon,
        {
            **_BLOOM_NAMES,
            "attn_norm": lambda ask: ask.take("ln_mlp" if _has_two_norms(ask.config) else "input_layernorm"),
            "attn_norm_2": _second_norm,
        },
        {"vocab_size": 65024, "hidden_size": 4544, "num_hidden_layers": 32, "num_attention_heads": 71}
        | {"max_position_embeddings": 2048, "tie_word_embeddings": True},
        lambda config, slot: slot.local_name.startswith("attn_norm_2.") and _has_two_norms(config),
        root="transformer.",
        layers="h",
    ),
    "bloom": Family(
        "bloom",
        _bloom,
        _BLOOM_NAMES | {"token_embd_norm": "word_embeddings_layernorm"},
        {"vocab_size": 250880, "hidden_size": 64, "n_layer": 2, "n_head": 8, "tie_word_embeddings": True},
        root="transformer.",
        layers="h",
    ),
    "phi": Family(
        "phi2",
        _phi2,
        {
            **DECODER,
            **own_head(),
            "output_norm": "final_layernorm",
            "attn_output": "self_attn.dense",
            "ffn_up": "mlp.fc1",
            "ffn_down": "mlp.fc2",
        },
        usual(vocab=51200, width=2048, ffn=8192, blocks=24, heads=32, context=2048, partial_rotary_factor=0.5),
        lambda config, slot: slot.local_name in QKV_BIASES,
    ),
    "starcoder2": Family(
        "starcoder2",
        _starcoder2,
        DECODER | {"ffn_up": "mlp.c_fc", "ffn_down": "mlp.c_proj"},
        usual(vocab=49152, width=3072, ffn=12288, blocks=30, heads=24, context=4096, num_key_value_heads=2)
        | {"tie_word_embeddings": True},
        lambda config, slot: slot.local_name in QKV_BIASES,
    ),
}
