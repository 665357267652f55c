"""Falcon-H1. llama.cpp has no keys for its multipliers, so they are folded into the weights."""

import math
from collections.abc import Callable

import numpy as np

from ....architectures import keys as k
from ..config import Config
from ..family import Absent, Family, Hparams, Origin, Request
from ..rope import rope_hparams
from ..weights import Weights
from .assumptions import usual
from .mixers import mamba2_hparams, mamba2_mixer
from .shared import DECODER, decoder_hparams


def _falcon_h1(config: Config) -> Hparams:
    for name in ("attention_bias", "mlp_bias", "projectors_bias"):
        config.only(name, False)
    if config.flag("mamba_rms_norm"):
        config.only("mamba_norm_before_gate", False)
    inner = config.count("mamba_d_ssm", config.count("mamba_expand", 2) * config.count("hidden_size"))
    return decoder_hparams(config) | rope_hparams(config) | mamba2_hparams(config, inner)


def _listed(config: Config, name: str, length: int) -> list[float]:
    return [1.0] * length if config.get(name) is None else config.numbers(name, length)


def _times(weights: Weights, factor: float) -> Weights:
    return weights if factor == 1 else weights.mapped(lambda rows: rows * np.float32(factor))


def _scaled(name: str, *multipliers: str) -> Callable[[Request], Weights]:
    def origin(request: Request) -> Weights:
        factor = math.prod(request.config.number(f"{each}_multiplier", 1.0) for each in multipliers)
        return _times(request.take(name), factor)

    return origin


def _ffn(name: str, index: int) -> Callable[[Request], Weights]:
    return lambda request: _times(request.take(name), _listed(request.config, "mlp_multipliers", 2)[index])


def _head(request: Request) -> Weights:
    """A tied head is written out if its multiplier is not the embedding's."""
    config = request.config
    if request.has("lm_head") or not config.flag("tie_word_embeddings"):
        return _scaled("lm_head", "lm_head")(request)
    if config.number("lm_head_multiplier", 1.0) == config.number("embedding_multiplier", 1.0):
        raise Absent
    return _scaled("embed_tokens", "lm_head")(request)


def _mixer_input(request: Request) -> Weights:
    """The rows are the gate, x, B, C and the step, and each part has a multiplier of its own."""
    model, stored = request.model, _scaled("mamba.in_proj", "ssm_in")(request)
    inner, states = model[k.SSM_INNER_SIZE], model[k.SSM_GROUP_COUNT] * model[k.SSM_STATE_SIZE]
    multipliers = np.array(_listed(request.config, "ssm_multipliers", 5), np.float32)
    factors = np.repeat(multipliers, [inner, inner, states, states, model[k.SSM_TIME_STEP_RANK]])
    return Weights(stored.shape, lambda start, stop: stored.rows(start, stop) * factors[start:stop, None])


_TENSORS: dict[str, Origin] = {
    **DECODER,
    "token_embd": _scaled("embed_tokens", "embedding"),
    "output_norm": "final_layernorm",
    "output": _head,
    "attn_q": _scaled("self_attn.q_proj", "attention_in"),
    "attn_k": _scaled("self_attn.k_proj", "attention_in", "key"),
    "attn_v": _scaled("self_attn.v_proj", "attention_in"),
    "attn_output": _scaled("self_attn.o_proj", "attention_out"),
    **mamba2_mixer("mamba"),
    "ssm_in": _mixer_input,
    "ssm_out": _scaled("mamba.out_proj", "ssm_out"),
    # The slot's name has no `.weight`.
    "ffn_norm": "pre_ff_layernorm.weight",
    "ffn_gate": _ffn("feed_forward.gate_proj", 0),
    "ffn_up": "feed_forward.up_proj",
    "ffn_down": _ffn("feed_forward.down_proj", 1),
}

TYPES = {
    "falcon_h1": Family(
        "falcon-h1",
        _falcon_h1,
        _TENSORS,
        usual(vocab=128000, width=4096, ffn=14336, blocks=32, heads=32, context=8192, num_key_value_heads=8)
        | {"rms_norm_eps": 1e-5, "mamba_d_ssm": 1024, "mamba_norm_before_gate": True}
        | {"mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4},
        lambda config, slot: slot.local_name == "ssm_norm.weight" and config.flag("mamba_rms_norm"),
    )
}
