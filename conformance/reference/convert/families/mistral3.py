"""Ministral 3."""

import math

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams
from ..rope import llama3_factors, rope_hparams, rope_of
from .assumptions import restated_rope, usual, with_usual_rope
from .origins import PAIRED
from .shared import DECODER, decoder_hparams, note_lost_window

_USUAL_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 16.0,
    "original_max_position_embeddings": 16384,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
}


def _with_yarn(config: Config) -> Hparams:
    note_lost_window(config)
    rope = rope_of(config)
    found = decoder_hparams(config) | rope_hparams(restated_rope(config, beta_fast=32, beta_slow=1), "llama3")
    if rope.get("rope_type") != "yarn":
        return found
    # llama.cpp divides YaRN's magnitude by that of `mscale_all_dim` itself, so the key's factor must not do so too.
    whole = rope.number("mscale_all_dim", 0)
    divisor = 1 + 0.1 * whole * math.log(max(found[k.ROPE_SCALING_FACTOR], 1))
    factor = (found[k.ROPE_SCALING_ATTN_FACTOR] or 1) * divisor
    return found | {
        k.YARN_BETA_FAST: rope.positive("beta_fast", 32),
        k.YARN_BETA_SLOW: rope.positive("beta_slow", 1),
        k.YARN_LOG_MULTIPLIER: whole or None,
        k.ROPE_SCALING_ATTN_FACTOR: None if math.isclose(factor, 1) else factor,
    }


def _ministral3(config: Config) -> Hparams:
    config = with_usual_rope(config, _USUAL_ROPE)
    rope = rope_of(config)
    return _with_yarn(config) | {
        k.TEMPERATURE_SCALE: rope.number("llama_4_scaling_beta"),
        k.ROPE_SCALING_ORIGINAL_CONTEXT: rope.count("original_max_position_embeddings"),
    }


_MINISTRAL3 = Family(
    "mistral3",
    _ministral3,
    {**DECODER, **PAIRED, "rope_freqs": llama3_factors},
    usual(vocab=131072, width=4096, ffn=14336, blocks=34, heads=32, context=262144, num_key_value_heads=8)
    | {"head_dim": 128, "rms_norm_eps": 1e-5},
)

TYPES = {"ministral3": _MINISTRAL3}
