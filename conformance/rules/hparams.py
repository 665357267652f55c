"""Rules for values that the loader accepts and no model can have."""

import math
from collections.abc import Iterator
from typing import Any

from gguf_conformance.reports import Severity

from ..architectures import Key, keys
from ..container import ValueType
from .rule import Problem, rule
from .subject import Subject


@rule("keys.impossible", Severity.ERROR)
def values_can_describe_a_model(subject: Subject) -> Iterator[Problem]:
    """No hparam has a value that the loader accepts and no model can have.

    Such are NaN, a negative epsilon, a RoPE base or context length of 0, and KV heads that do not divide the heads.
    """
    for key, expected, actual in (*_impossible_floats(subject), *_impossible_sizes(subject)):
        yield Problem(subject.view.full_name(key), expected, actual, "no model can have this value")


def _impossible_floats(subject: Subject) -> Iterator[tuple[Key[Any], str, float]]:
    for key in subject.view.architecture.keys.values():
        stored = subject.view.stored(key)
        is_used = stored and key.has_effect and subject.effective(key) is not None and subject.view.reads(key)
        if stored and is_used and stored.type is ValueType.F32:
            if math.isnan(stored.data):
                yield key, "a number", stored.data
            elif key.name.endswith("epsilon") and not 0 <= stored.data < 1:
                yield key, "0 to 1", stored.data
            elif key.name == keys.ROPE_FREQ_BASE.name and not 0 < stored.data < math.inf and _attention_blocks(subject):
                yield key, "above 0", stored.data


def _impossible_sizes(subject: Subject) -> Iterator[tuple[Key[Any], str, int]]:
    if subject.effective(keys.CONTEXT_LENGTH) == 0:
        yield keys.CONTEXT_LENGTH, "above 0", 0
    heads, kv_heads = subject.effective(keys.HEAD_COUNT), subject.effective(keys.HEAD_COUNT_KV)
    for index in _attention_blocks(subject) if heads and kv_heads else ():
        if kv_heads[index] and heads[index] % kv_heads[index]:
            yield keys.HEAD_COUNT_KV, f"a divisor of head_count, {heads[index]}", kv_heads[index]
            return


def _attention_blocks(subject: Subject) -> list[int]:
    """Recurrent models may hold anything in the keys that only attention uses."""
    blocks = range(len(subject.effective(keys.HEAD_COUNT) or ()))
    return [index for index in blocks if f"blk.{index}.attn_output.weight" in subject.model.tensors]
