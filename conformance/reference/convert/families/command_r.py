"""Command R, Cohere 2 and StableLM: layer norms beside a gated FFN, and perhaps a norm for each head."""

from collections.abc import Callable

from ....architectures import Slot
from ....architectures import keys as k
from ..config import Config
from ..family import Absent, Family, Hparams, Request
from ..rope import rope_hparams
from ..weights import Weights, joined
from .assumptions import partial_rope, sliding_hparams, usual
from .origins import own_head
from .shared import DECODER, QKV_BIASES, decoder_hparams

# From this size on, and only then, llama.cpp norms the heads.
_BLOCKS_OF_PLUS = 64


def _with_layer_norms(config: Config) -> Hparams:
    return decoder_hparams(config) | rope_hparams(config) | {k.NORM_EPSILON: config.number("layer_norm_eps", 1e-5)}


def _cohere(config: Config) -> Hparams:
    config.only("attention_bias", False)
    return _with_layer_norms(config) | {k.LOGIT_SCALE: config.positive("logit_scale", 0.0625)}


def _command_r(config: Config) -> Hparams:
    config.only("use_qk_norm", config.count("num_hidden_layers") >= _BLOCKS_OF_PLUS)
    return _cohere(config)


def _cohere2(config: Config) -> Hparams:
    return _cohere(config) | sliding_hparams(config, config.count("sliding_window_pattern", 4))


def _head_norms(module: str) -> Callable[[Request], Weights]:
    def origin(request: Request) -> Weights:
        if not request.config.flag("qk_layernorm"):
            raise Absent
        heads, size = request.shape
        return joined([request.take(f"self_attn.{module}.norms.{head}", size) for head in range(heads)])

    return origin


def _stablelm_needs(config: Config, slot: Slot) -> bool:
    if slot.local_name.startswith("ffn_norm."):
        return not config.flag("use_parallel_residual")
    if slot.local_name in ("attn_q_norm.weight", "attn_k_norm.weight"):
        return config.flag("qk_layernorm")
    return slot.local_name in QKV_BIASES and config.flag("use_qkv_bias")


_COHERE = usual(vocab=256000, width=8192, ffn=22528, blocks=40, heads=64, context=8192, tie_word_embeddings=True)

TYPES = {
    "cohere": Family("command-r", _command_r, DECODER, _COHERE | {"rope_theta": 5e5, "use_qk_norm": False}),
    "cohere2": Family("cohere2", _cohere2, DECODER, _COHERE | {"sliding_window": 4096}),
    "stablelm": Family(
        "stablelm",
        lambda config: _with_layer_norms(config) | partial_rope(config),
        {**DECODER, **own_head(), **{f"attn_{part}_norm": _head_norms(f"{part}_layernorm") for part in "qk"}},
        usual(vocab=50304, width=2560, ffn=6912, blocks=32, heads=32, context=4096, num_key_value_heads=32)
        | {"partial_rotary_factor": 0.25},
        _stablelm_needs,
    ),
}
