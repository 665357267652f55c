"""Keys of ordinary, latent and sparse attention, and of RoPE."""

from collections.abc import Callable
from typing import Any

from ...container.values import ValueType
from ..key import Form, Ints, Key, Use, cycled, f32, flag, flag_array, sized, u32
from ..view import ModelView
from .common import (
    HEAD_COUNT_KV,
    KEY_LENGTH,
    ROPE_DIMENSION_COUNT,
    ROPE_SECTION_ORDER,
    VALUE_LENGTH,
)

ATTENTION_SCALE = f32("attention.scale", 0.3, 0.0)
ATTENTION_VALUE_SCALE = f32("attention.value_scale", 0.8, 0.0)
ATTENTION_LOGIT_SOFTCAPPING = f32("attn_logit_softcapping", 2.0, 50.0)
CLAMP_KQV = f32("attention.clamp_kqv", 1.5, 0.0)
MAX_ALIBI_BIAS = f32("attention.max_alibi_bias", 7.0, 0.0)
TEMPERATURE_SCALE = f32("attention.temperature_scale", 0.125, 0.0)
TEMPERATURE_LENGTH = u32("attention.temperature_length", 7, 0)
SHARED_KV_LAYERS = u32("attention.shared_kv_layers", 1, 0)


ROPE_SECTIONS: Key[Ints] = Key("rope.dimension_sections", ValueType.I32, (2, 1, 1, 0), form=Form.REPEATED, length=4)
OPTIONAL_SECTIONS = ROPE_SECTIONS.optional(0, use=Use.ALL_KEYS)


def section_order(turn_on_mrope: Callable[[Ints], bool] | None = None) -> Key[str]:
    """The order key of an architecture that has M-RoPE: always, or only with sections that `turn_on_mrope`."""

    def meaning(model: ModelView, order: str) -> str:
        if turn_on_mrope and order != ROPE_SECTION_ORDER.default:
            is_on = turn_on_mrope(model[ROPE_SECTIONS])
            model.require(is_on, ROPE_SECTIONS, "M-RoPE sections, which the section order needs")
        return order

    return ROPE_SECTION_ORDER.but(use=Use.ALL_KEYS, meaning=meaning)


MROPE = (ROPE_SECTIONS, section_order())
# M-RoPE only in files whose first two sections are not empty.
OPTIONAL_MROPE = (OPTIONAL_SECTIONS, section_order(lambda sections: min(sections[:2]) > 0))
YARN_LOG_MULTIPLIER = f32("rope.scaling.yarn_log_multiplier", 0.0625, 0.0, use=Use.ALL_KEYS)
# The converter writes it, and no loader reads it.
YARN_TRUNCATE = flag("rope.scaling.yarn_truncate", False, True, use=Use.NAMED, unread=True)
YARN_BETA_FAST = f32("rope.scaling.yarn_beta_fast", 24.0, 32.0, use=Use.ALL_KEYS)
YARN_BETA_SLOW = f32("rope.scaling.yarn_beta_slow", 2.0, 1.0, use=Use.ALL_KEYS)
# The converter writes these for any architecture, and most loaders read none of them.
UNREAD_YARN_RAMP: tuple[Key[Any], ...] = (
    YARN_TRUNCATE,
    *(beta.but(use=Use.NAMED, unread=True) for beta in (YARN_BETA_FAST, YARN_BETA_SLOW)),
)

Q_LORA_RANK = u32("attention.q_lora_rank", sized(28, 96))
KV_LORA_RANK = u32("attention.kv_lora_rank", sized(24, 128))
KEY_LENGTH_MLA = u32("attention.key_length_mla", sized(18, 48))
VALUE_LENGTH_MLA = u32("attention.value_length_mla", sized(14, 64))
# Latent attention is cached as one KV head, which holds the latent and the RoPE part of the key.
MLA = (
    Q_LORA_RANK,
    KV_LORA_RANK,
    KEY_LENGTH_MLA,
    VALUE_LENGTH_MLA,
    HEAD_COUNT_KV.but(sample=1, use=Use.MINIMAL),
    KEY_LENGTH.but(sample=sized(32, 144), use=Use.MINIMAL),
    VALUE_LENGTH.but(sample=lambda model: model[KV_LORA_RANK], use=Use.MINIMAL),
    ROPE_DIMENSION_COUNT.but(use=Use.MINIMAL),
)

INDEXER_HEAD_COUNT = u32("attention.indexer.head_count", sized(3, 5))
INDEXER_KEY_LENGTH = u32("attention.indexer.key_length", sized(64, 128))
INDEXER_TOP_K = u32("attention.indexer.top_k", 6)
INDEXER = (INDEXER_HEAD_COUNT, INDEXER_KEY_LENGTH, INDEXER_TOP_K)
# 1 for each main block with an indexer of its own; the others reuse the last selection.
INDEXER_TYPES = flag_array("attention.indexer.types", cycled(1, 0, main=True), 1, length="main blocks")
