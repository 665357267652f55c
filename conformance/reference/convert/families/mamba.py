"""Mamba 2."""

import math

from ....architectures import keys as k
from ..config import Config
from ..family import Family, Hparams, Request
from ..weights import Weights
from .shared import negated_exponential

# A recurrent model has no limit. This is what llama.cpp's converter writes.
_CONTEXT_LENGTH = 1 << 20


def note_lost_step_limit(config: Config) -> None:
    """llama.cpp does not clamp Mamba 2's time step, which softplus keeps above 0."""
    # transformers has saved infinity in each of these ways.
    unbounded = (math.inf, {"__float__": "Infinity"})
    if (limit := config.get("time_step_limit", [0, math.inf])) not in [[0, most] for most in unbounded]:
        config.notes.append(f"llama.cpp ignores time_step_limit, {limit!s:.60}, so outputs differ for steps outside it")


def _mamba2(config: Config) -> Hparams:
    note_lost_step_limit(config)
    config.only("hidden_act", "silu", "swish")
    inner, groups = int(config.positive("expand", 2) * config.count("hidden_size")), config.count("n_groups", 8)
    if inner % groups:
        config.reject("n_groups", f"a divisor of {inner}")
    return {
        k.BLOCK_COUNT: config.count("num_hidden_layers"),
        k.CONTEXT_LENGTH: _CONTEXT_LENGTH,
        k.EMBEDDING_LENGTH: config.count("hidden_size"),
        k.FEED_FORWARD_LENGTH: 0,
        k.HEAD_COUNT: 0,
        k.RMS_EPSILON: config.number("layer_norm_epsilon", 1e-5),
        k.SSM_CONV_KERNEL: config.count("conv_kernel", 4),
        k.SSM_INNER_SIZE: inner,
        k.SSM_STATE_SIZE: config.count("state_size", 128),
        k.SSM_TIME_STEP_RANK: inner // config.count("head_dim", 64),
        k.SSM_GROUP_COUNT: groups,
    }


def _embedding(request: Request) -> Weights:
    return request.take("embedding" if request.has("embedding") else "embeddings")


TYPES = {
    "mamba2": Family(
        "mamba2",
        _mamba2,
        {
            "token_embd": _embedding,
            "output_norm": "norm_f",
            "output": "lm_head",
            "attn_norm": "norm",
            "ssm_in": "mixer.in_proj",
            "ssm_conv1d.weight": lambda ask: ask.take("mixer.conv1d.weight", ask.shape[0], 1, ask.shape[1]),
            "ssm_conv1d.bias": "mixer.conv1d.bias",
            "ssm_dt.bias": "mixer.dt_bias",
            "ssm_a": lambda request: negated_exponential(request.take("mixer.A_log", request.shape[0])),
            "ssm_d": lambda request: request.take("mixer.D", request.shape[0]),
            "ssm_norm": lambda request: request.take("mixer.norm", request.model[k.SSM_INNER_SIZE]),
            "ssm_out": "mixer.out_proj",
        },
        {"vocab_size": 32768, "hidden_size": 4096, "num_hidden_layers": 64},
        root="backbone.",
    )
}
