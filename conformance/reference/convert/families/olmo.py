"""OLMo, OLMo 2 and 3, and OLMoE."""

from dataclasses import replace

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams
from ..rope import rope_hparams, rope_of
from .assumptions import sliding_hparams, usual
from .origins import PAIRED, own_head
from .shared import DECODER, decoder_hparams, expert_hparams


def _olmo2(config: Config) -> Hparams:
    config.only("attention_bias", False)
    return decoder_hparams(config) | rope_hparams(config)


def _olmo(config: Config) -> Hparams:
    clamp = None if config.get("clip_qkv") is None else config.positive("clip_qkv")
    # Its norms have no weights, and their epsilon is no setting.
    return _olmo2(config) | {k.NORM_EPSILON: 1e-5, k.CLAMP_KQV: clamp}


def _olmo3(config: Config) -> Hparams:
    found = _olmo2(config) | sliding_hparams(config, 4)
    if config.section("rope_parameters").get("sliding_attention"):
        rope = rope_of(config, "sliding_attention")
        rope.only("rope_type", "default")
        rope.only("rope_theta", found[k.ROPE_FREQ_BASE])
    return found


def _olmoe(config: Config) -> Hparams:
    config.only("clip_qkv", None)
    config.only("norm_topk_prob", False)
    config.only("num_key_value_heads", config.count("num_attention_heads"))
    return _olmo2(config) | expert_hparams(config)


_DEFAULTS = usual(vocab=50304, width=4096, ffn=11008, blocks=32, heads=32, context=2048)
_OLMO2 = Family(
    "olmo2",
    _olmo2,
    {**DECODER, **own_head(), "post_ffw_norm": "post_feedforward_layernorm"},
    _DEFAULTS | {"rms_norm_eps": 1e-5},
)

TYPES = {
    "olmo": Family("olmo", _olmo, DECODER | PAIRED, _DEFAULTS),
    "olmo2": _OLMO2,
    "olmo3": replace(_OLMO2, hparams=_olmo3, defaults={**_OLMO2.defaults, "rope_theta": 5e5, "sliding_window": 4096}),
    "olmoe": Family(
        "olmoe",
        _olmoe,
        DECODER | own_head(),
        usual(vocab=50304, width=2048, ffn=2048, blocks=16, heads=16, context=4096, rms_norm_eps=1e-5)
        | {"num_experts": 64, "num_experts_per_tok": 8},
    ),
}
