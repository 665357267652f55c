"""The state-space mixers of Mamba and Mamba 2, for the families that are built on them."""

import math

from ....architectures import keys as k
from ..config import Config
from ..family import Hparams, Origin
from .mamba import note_lost_step_limit
from .origins import depthwise
from .shared import negated_exponential


def _projections(module: str) -> dict[str, Origin]:
    return {
        "ssm_in": f"{module}.in_proj",
        "ssm_conv1d.weight": depthwise(f"{module}.conv1d.weight"),
        "ssm_conv1d.bias": f"{module}.conv1d.bias",
        "ssm_out": f"{module}.out_proj",
    }


def mamba_mixer(module: str) -> dict[str, Origin]:
    return _projections(module) | {
        "ssm_x": f"{module}.x_proj",
        "ssm_dt": f"{module}.dt_proj",
        "ssm_a": lambda request: negated_exponential(request.take(f"{module}.A_log")),
        "ssm_d": f"{module}.D",
    }


def mamba2_mixer(module: str) -> dict[str, Origin]:
    return _projections(module) | {
        "ssm_dt.bias": f"{module}.dt_bias",
        "ssm_a": lambda request: negated_exponential(request.take(f"{module}.A_log", request.shape[0])),
        "ssm_d": lambda request: request.take(f"{module}.D", request.shape[0]),
        "ssm_norm": lambda request: request.take(f"{module}.norm", request.model[k.SSM_INNER_SIZE]),
    }


def step_rank(config: Config, name: str) -> int:
    return math.ceil(config.count("hidden_size") / 16) if config.get(name, "auto") == "auto" else config.count(name)


def mamba2_hparams(config: Config, inner: int) -> Hparams:
    """From the settings whose names start with `mamba_`."""
    config.only("mamba_conv_bias", True)
    config.only("mamba_proj_bias", False)
    for name in ("mamba_n_heads", "mamba_n_groups"):
        if inner % config.count(name):
            config.reject(name, f"a divisor of {inner}")
    note_lost_step_limit(config)
    return {
        k.SSM_CONV_KERNEL: config.count("mamba_d_conv"),
        k.SSM_INNER_SIZE: inner,
        k.SSM_STATE_SIZE: config.count("mamba_d_state"),
        k.SSM_TIME_STEP_RANK: config.count("mamba_n_heads"),
        k.SSM_GROUP_COUNT: config.count("mamba_n_groups"),
    }
