"""RoPE settings, in either of the config's spellings, as hparams and frequency tables."""

import math
from collections.abc import Callable

import numpy as np

from ...architectures import keys as k
from .config import Config
from .family import Absent, Hparams, Request
from .weights import Weights, constant

_SHARED_WITH_TOP_LEVEL = ("rope_theta", "partial_rotary_factor", "original_max_position_embeddings")


def rope_of(config: Config, layer_type: str = "full_attention") -> Config:
    """`rope_parameters`, or the older `rope_scaling` and top-level keys, as one object."""
    stated = config.section("rope_parameters")
    if any(name in stated.values for name in ("full_attention", "sliding_attention")):
        stated = stated.section(layer_type)
    if layer_type == "sliding_attention":
        older = {"rope_theta": config.get("rope_local_base_freq")}
    else:
        older = {name: config.get(name) for name in _SHARED_WITH_TOP_LEVEL}
        stated = Config({**stated.values, **config.section("rope_scaling").values})
    values = older | {name: value for name, value in stated.values.items() if value is not None}
    kind = values.get("rope_type") or values.get("type") or "default"
    if Config(values).number("partial_rotary_factor", 1.0) > 1:
        Config(values).reject("partial_rotary_factor", "at most 1")
    return Config(values | {"rope_type": "longrope" if kind == "su" else kind}, config.notes)


def rope_hparams(config: Config, *also: str) -> Hparams:
    """`also` are the kinds of scaling, beyond linear and YaRN, for which the family has a frequency table."""
    rope, context = rope_of(config), config.count("max_position_embeddings")
    kind, found = rope.get("rope_type"), Hparams({k.ROPE_FREQ_BASE: rope.positive("rope_theta", 10000.0)})
    if kind not in (kinds := ("default", "linear", "yarn", "dynamic", *also)):
        rope.reject("rope_type", f"one of {', '.join(kinds)} for this architecture")
    if kind == "dynamic":
        config.notes.append(f"llama.cpp has no dynamic RoPE scaling, so outputs differ past {context} tokens")
    if kind == "linear":
        found |= {k.ROPE_SCALING_TYPE: kind, k.ROPE_SCALING_FACTOR: rope.positive("factor")}
    if kind in ("yarn", "longrope"):
        original = rope.count("original_max_position_embeddings", context)
        factor = rope.positive("factor", context / original)
        found |= {k.ROPE_SCALING_TYPE: kind, k.ROPE_SCALING_ORIGINAL_CONTEXT: original}
        if kind == "yarn":
            return found | _yarn(rope, factor)
        usual = math.sqrt(1 + math.log(max(factor, 1)) / math.log(max(original, 2)))
        found[k.ROPE_SCALING_ATTN_FACTOR] = rope.number("attention_factor", usual)
    return found


def _yarn(rope: Config, factor: float) -> Hparams:
    for name, fixed in (("beta_fast", 32), ("beta_slow", 1), ("truncate", True)):
        rope.only(name, fixed)

    def magnitude(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    own, whole = rope.number("mscale", 0), rope.number("mscale_all_dim", 0)
    wanted = rope.number("attention_factor", magnitude(own) / magnitude(whole) if own and whole else magnitude(1))
    # llama.cpp applies the usual magnitude itself, and multiplies it by this key.
    ratio = wanted / magnitude(1)
    return {k.ROPE_SCALING_FACTOR: factor, k.ROPE_SCALING_ATTN_FACTOR: None if math.isclose(ratio, 1) else ratio}


def llama3_factors(request: Request) -> Weights:
    """Long wavelengths are slowed by the whole factor, short ones not at all, and those between in proportion."""
    rope = rope_of(request.config)
    if rope.get("rope_type") != "llama3":
        raise Absent
    low, high = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
    [pairs] = request.shape
    frequencies = rope.positive("rope_theta", 10000.0) ** -(np.arange(pairs) / pairs)
    turns = rope.count("original_max_position_embeddings") * frequencies / (2 * math.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else (turns >= low).astype(float)
    return constant(1 / ((1 - kept) / rope.positive("factor") + kept))


def longrope_factors(name: str) -> Callable[[Request], Weights]:
    def origin(request: Request) -> Weights:
        rope = rope_of(request.config)
        if rope.get("rope_type") != "longrope":
            raise Absent
        return constant(rope.numbers(name, request.shape[0]))

    return origin


def proportional_factors(request: Request) -> Weights:
    """RoPE over part of a head, with the frequencies of the whole: a huge divisor stills the other pairs."""
    [pairs] = request.shape
    turning = int(pairs * rope_of(request.config).number("partial_rotary_factor", 1.0))
    return constant(np.where(np.arange(pairs) < turning, 1.0, 1e30))
