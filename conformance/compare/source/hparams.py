"""Find the hparams on which a model and its source disagree in a way that changes what it computes."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from ...architectures import Key, KeyFault, ModelView
from ...architectures import keys as k
from ...architectures.blocks import never
from ...architectures.blocks.latent import has_latent_heads
from ...architectures.families.granite import USES_ROPE, uses_rope
from ...architectures.key import Form
from ...rules.rule import Problem

# The tensors settle these, and a file may state them for blocks that it does not have, or not at all.
_SETTLED_BY_SHAPES = (k.NEXTN_PREDICT_LAYERS, k.FEED_FORWARD_LENGTH, k.EXPERT_FEED_FORWARD_LENGTH, k.STATED_VOCAB_SIZE)
# Has no part in what the model computes, or in the case of the context length has a rule of its own.
_DESCRIPTIVE = (k.ROPE_SCALING_FINETUNED, k.CONTEXT_LENGTH, k.CLASSIFIER_LABELS)
_OF_CLASSIFIER = (k.CLASSIFIER_POOLING_TYPE, k.CLASSIFIER_ACTIVATION)
_PER_BLOCK = (Form.REPEATED, Form.PADDED, Form.PERIODIC)
LATENT_HEADS = (k.HEAD_COUNT_KV, k.KEY_LENGTH, k.VALUE_LENGTH, k.KEY_LENGTH_MLA, k.VALUE_LENGTH_MLA)


def differing_hparams(source: ModelView, model: ModelView, ignoring: Iterable[Key[Any]] = ()) -> Iterator[Problem]:
    ignored = {key.name for key in (*_SETTLED_BY_SHAPES, *_DESCRIPTIVE)} | {key.name for key in ignoring}
    if has_latent_heads(source) != has_latent_heads(model):
        ignored |= {key.name for key in LATENT_HEADS}
    if not source.has("cls.output.weight") and source[k.POOLING_TYPE] != k.RANK_POOLING:
        ignored |= {key.name for key in _OF_CLASSIFIER}
    keys, blocks = source.architecture.keys.values(), min(source.block_count, model.block_count)
    if _has_rope(source) != _has_rope(model):
        yield Problem(source.full_name(USES_ROPE), _has_rope(source), _has_rope(model), detail="here it turns RoPE on")
    if not _has_rope(source):
        ignored |= {key.name for key in keys if key.name.startswith("rope.")}
    for key in keys:
        if key.name in ignored or key.name.startswith("tokenizer.") or key.spells or not key.has_effect:
            continue
        spellings = [each for each in keys if key.name in (each.name, each.spells)]
        # Unstated on both sides, it differs only through the key that its default follows.
        if not any(side.stored(each) for side in (source, model) for each in spellings):
            continue
        try:
            expected, actual = _meaning(source, key, blocks), _meaning(model, key, blocks)
        except KeyFault:
            continue
        # llama.cpp's saver states the default pooling.
        if key.name == k.POOLING_TYPE.name and source[key] == model[key]:
            continue
        if None not in (expected, actual) and not _close(expected, actual):
            detail = None if model.stored(key) else "not in the file, so llama.cpp assumes this"
            yield Problem(source.full_name(key), expected, actual, detail=detail)


def _has_rope(model: ModelView) -> bool:
    """For Granite, whose key decides, and for architectures that never have it."""
    rotates = model.architecture.rotates
    return bool(model[USES_ROPE]) if rotates is uses_rope else rotates is not never


def _meaning(model: ModelView, key: Key[Any], blocks: int) -> Any:
    """One value for all spellings of the same behaviour; None where the key has no effect."""
    value = model[key][:blocks] if key.form in _PER_BLOCK and key.length == "blocks" else model[key]
    is_scaled = model[k.ROPE_SCALING_FACTOR] != 1 and model[k.ROPE_SCALING_TYPE] != "none"
    match key.name:
        case k.BLOCK_COUNT.name:
            return model.main_block_count
        case k.ROPE_SCALING_TYPE.name:
            return value if is_scaled else None
        case k.ROPE_SCALING_FACTOR.name:
            return round(1 / value, 5) if is_scaled and value else 1.0
        case k.ROPE_SCALING_ORIGINAL_CONTEXT.name:
            has_two_tables = model.has("rope_factors_long.weight")
            return value if has_two_tables or (is_scaled and model[k.ROPE_SCALING_TYPE] == "yarn") else None
        case k.ROPE_FREQ_BASE_SWA.name | k.SLIDING_WINDOW.name:
            return value if any(block.sliding for block in model.all_blocks) or not value else None
        case k.EXPERT_GROUP_COUNT.name | k.EXPERT_WEIGHTS_SCALE.name:
            return value or 1
        case k.EXPERT_GROUP_USED_COUNT.name:
            return value if model[k.EXPERT_GROUP_COUNT] > 1 else None
        case k.POOLING_TYPE.name if model.has("cls.output.weight") and (
            value == k.RANK_POOLING or not model.stored(key)
        ):
            # A reranker is run with --reranking, which sets the pooling.
            return k.RANK_POOLING
        case k.POOLING_TYPE.name if not model.stored(key):
            return "none stated"
    return value[0] if key.form is not Form.SCALAR and len(set(value)) == 1 else value


def _close(left: Any, right: Any) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-5)
    return bool(left == right)
