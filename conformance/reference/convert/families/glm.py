"""GLM-4, with and without the norms after attention and the FFN."""

from dataclasses import replace

from ..config import Config
from ..family import Family, Hparams
from ..rope import rope_hparams
from .assumptions import partial_rope, usual
from .shared import DECODER, decoder_hparams, has_attention_bias


def _glm(config: Config) -> Hparams:
    return decoder_hparams(config) | rope_hparams(config) | partial_rope(config)


_GLM4 = Family(
    "glm4",
    _glm,
    {
        **DECODER,
        "post_attention_norm": "post_self_attn_layernorm",
        "post_ffw_norm": "post_mlp_layernorm",
        "ffn_up": "mlp.gate_up_proj",
    },
    usual(vocab=151552, width=4096, ffn=13696, blocks=40, heads=32, context=131072, num_key_value_heads=2)
    | {"head_dim": 128, "rms_norm_eps": 1.5625e-7, "partial_rotary_factor": 0.5, "attention_bias": True},
    has_attention_bias,
)

TYPES = {"glm4": _GLM4, "glm": replace(_GLM4, architecture="chatglm")}
