"""Rules for values that the loader accepts and no model can have."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from gguf_conformance.reports import Severity

from ..architectures import Key, KeyFault, keys
from ..container import ValueType
from .rule import Blocked, Problem, rule
from .subject import Subject

_Range = tuple[str, Callable[[float], bool]]

_POSITIVE: _Range = ("finite and above 0", lambda number: 0 < number < math.inf)
_NOT_NEGATIVE: _Range = ("finite and not negative", lambda number: 0 <= number < math.inf)
# By the first pattern that a key's name matches.
_FLOAT_RANGES: dict[str, _Range] = {
    r"epsilon$|_eps$": ("0 to 1", lambda number: 0 <= number < 1),
    r"freq_base|rope\.scaling\.attn_factor": _POSITIVE,
    # The loader takes a factor of 0 for none.
    r"rope\.scal(ing\.factor|e_linear)|yarn_beta": _NOT_NEGATIVE,
    # A steeper bias rounds a slope to 0, which times the mask's minus infinity is NaN.
    r"max_alibi_bias": ("at most 149", lambda number: number <= 149),
    # An infinite bound is none.
    r"clamp|bound$|limit$": ("a number", lambda number: not math.isnan(number)),
    r"": ("a finite number", math.isfinite),
}
# ggml holds sizes as signed 32-bit numbers.
_LARGEST_SIZE = 2**31 - 1


@rule("keys.impossible", Severity.ERROR)
def values_can_describe_a_model(subject: Subject) -> Iterator[Problem]:
    """No hparam has a value that the loader accepts and no model can have.

    Such are NaN or infinity, a negative epsilon or RoPE factor, a RoPE base or context length of 0, a size of -1, and
    KV heads that do not divide the heads.
    """
    for key, expected, actual in (*_impossible_numbers(subject), *_impossible_sizes(subject)):
        yield Problem(subject.view.full_name(key), expected, actual, "no model can have this value")


def _impossible_numbers(subject: Subject) -> Iterator[tuple[Key[Any], str, float]]:
    for key in subject.view.architecture.keys.values():
        stored = subject.view.stored(key)
        if not stored or not key.has_effect or key.name.startswith("tokenizer."):
            continue
        if subject.effective(key) is not None and subject.view.reads(key) and (allowed := _range_of(subject, key)):
            numbers = (stored.data,) if stored.type is key.type else stored.data if stored.item_type is key.type else ()
            words, holds = allowed
            yield from [(key, words, number) for number in numbers if not holds(number)][:1]


def _range_of(subject: Subject, key: Key[Any]) -> _Range | None:
    if key.type is ValueType.F32:
        allowed = next(each for pattern, each in _FLOAT_RANGES.items() if re.search(pattern, key.name))
        return _NOT_NEGATIVE if allowed is _POSITIVE and not _has_rope(subject) else allowed
    is_size = key.type is ValueType.U32 and not re.search(r"token_id$|pooling_type$|multipliers$", key.name)
    return (f"at most {_LARGEST_SIZE}", lambda number: number <= _LARGEST_SIZE) if is_size else None


def _has_rope(subject: Subject) -> bool:
    """A model without it may hold 0 in its keys."""
    try:
        return any(layer.rotates for layer in subject.layers)
    except (Blocked, KeyFault):
        return bool(_attention_blocks(subject))


def _impossible_sizes(subject: Subject) -> Iterator[tuple[Key[Any], str, int]]:
    if subject.effective(keys.CONTEXT_LENGTH) == 0:
        yield keys.CONTEXT_LENGTH, "above 0", 0
    heads, kv_heads = subject.effective(keys.HEAD_COUNT), subject.effective(keys.HEAD_COUNT_KV)
    for index in _attention_blocks(subject) if heads and kv_heads else ():
        if kv_heads[index] and heads[index] % kv_heads[index]:
            yield keys.HEAD_COUNT_KV, f"a divisor of head_count, {heads[index]}", kv_heads[index]
            return


def _attention_blocks(subject: Subject) -> list[int]:
    """By the tensors, since the keys may be too faulty to give the slots."""
    blocks, tensors = range(len(subject.effective(keys.HEAD_COUNT) or ())), subject.model.tensors
    return [index for index in blocks if f"blk.{index}.attn_output.weight" in tensors]


def impossible_keys(subject: Subject) -> set[str]:
    return {problem.subject for problem in values_can_describe_a_model.function(subject)}
