"""ERNIE 4.5."""

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams
from ..rope import rope_hparams
from .assumptions import usual
from .shared import DECODER, decoder_hparams, gated_ffn


def _ernie(config: Config) -> Hparams:
    config.only("use_bias", False)
    return decoder_hparams(config) | rope_hparams(config)


def _ernie_moe(config: Config) -> Hparams:
    config.only("moe_layer_interval", 1)
    if config.get("moe_layer_end_index", -1) != -1:
        config.count("moe_layer_end_index", least=config.count("num_hidden_layers") - 1)
    if config.count("num_nextn_predict_layers", 0, least=0):
        config.notes.append("llama.cpp has no MTP block for this model: converted without MTP")
    width = config.count("moe_intermediate_size", 1536)
    return _ernie(config) | {
        k.EXPERT_COUNT: config.count("moe_num_experts", 64),
        k.EXPERT_USED_COUNT: config.count("moe_k", 6),
        k.EXPERT_FEED_FORWARD_LENGTH: width,
        k.EXPERT_SHARED_FEED_FORWARD_LENGTH: width * config.count("moe_num_shared_experts", 2, least=0) or None,
        k.LEADING_DENSE_BLOCK_COUNT: config.count("moe_layer_start_index", 1, least=0),
        k.INTERLEAVE_MOE_LAYER_STEP: 1,
    }


_COMMON = {"rms_norm_eps": 1e-5, "rope_theta": 5e5, "tie_word_embeddings": True}

TYPES = {
    "ernie4_5": Family(
        "ernie4_5",
        _ernie,
        DECODER,
        usual(vocab=103424, width=1024, ffn=3072, blocks=18, heads=16, context=131072, num_key_value_heads=2)
        | {"head_dim": 128, **_COMMON},
    ),
    "ernie4_5_moe": Family(
        "ernie4_5-moe",
        _ernie_moe,
        {
            **DECODER,
            **gated_ffn("mlp.shared_experts", "_shexp"),
            "exp_probs_b.bias": lambda ask: ask.take("mlp.moe_statics.e_score_correction_bias", 1, *ask.shape),
        },
        usual(vocab=103424, width=2560, ffn=12288, blocks=28, heads=20, context=131072, num_key_value_heads=4)
        | _COMMON,
        lambda config, slot: slot.local_name == "exp_probs_b.bias",
        ignored=r"^mtp_",
    ),
}
