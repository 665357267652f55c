"""The hparams that the loader reads for every architecture, and the norms and scales that most add."""

from typing import Any

from ...container.values import ValueType, float32
from ..key import Key, Use, f32, flag, list_of, sized, text, u32, u32_array, zero_means
from ..view import ModelView

_UNSPECIFIED = 0xFFFFFFFF

CONTEXT_LENGTH = u32("context_length", sized(288, 320))
EMBEDDING_LENGTH = u32("embedding_length", sized(48, 256))
EMBEDDING_LENGTH_OUT = u32(
    "embedding_length_out", sized(40, 160), 0, use=Use.ALL_KEYS, meaning=zero_means(lambda model: model.embd)
)
BLOCK_COUNT = u32("block_count", 2)
NEXTN_PREDICT_LAYERS = u32("nextn_predict_layers", 1, 0, use=Use.NAMED)
FEED_FORWARD_LENGTH = u32_array("feed_forward_length", sized(80, 512), 0, use=Use.MINIMAL)

EXPERT_COUNT = u32("expert_count", sized(6, 4), 0, use=Use.ALL_KEYS)
EXPERT_USED_COUNT = u32_array("expert_used_count", sized(3, 2), 0, use=Use.ALL_KEYS)
EXPERT_GROUP_COUNT = u32("expert_group_count", 2, 0, use=Use.ALL_KEYS)
EXPERT_GROUP_USED_COUNT = u32("expert_group_used_count", 1, 0, use=Use.ALL_KEYS)


def _first_heads(model: ModelView) -> int:
    return model[HEAD_COUNT][0]


def _even_share(model: ModelView) -> int:
    return model.embd // _first_heads(model) if _first_heads(model) else 0


HEAD_COUNT = u32_array("attention.head_count", sized(4, 8), 0, use=Use.MINIMAL)
HEAD_COUNT_KV = u32_array("attention.head_count_kv", 2, lambda model: model[HEAD_COUNT])
KEY_LENGTH = u32("attention.key_length", sized(16, 64), _even_share, when=_first_heads)
VALUE_LENGTH = u32("attention.value_length", sized(16, 64), _even_share, when=_first_heads)
KEY_LENGTH_SWA = u32("attention.key_length_swa", sized(22, 96), lambda model: model[KEY_LENGTH], use=Use.ALL_KEYS)
VALUE_LENGTH_SWA = u32("attention.value_length_swa", sized(22, 96), lambda model: model[VALUE_LENGTH], use=Use.ALL_KEYS)
CAUSAL = flag("attention.causal", False, True, use=Use.ALL_KEYS)

ROPE_DIMENSION_COUNT = u32(
    "rope.dimension_count", sized(8, 16), lambda model: model[KEY_LENGTH], use=Use.ALL_KEYS, when=_first_heads
)
ROPE_DIMENSION_COUNT_SWA = u32(
    "rope.dimension_count_swa", sized(6, 24), lambda model: model[ROPE_DIMENSION_COUNT], use=Use.ALL_KEYS
)
# At a real model's base, most of a head hardly turns within a probe, and a wrong base would not show.
ROPE_FREQ_BASE = f32("rope.freq_base", 100.0, 10000.0)


def _order_without_mrope(model: ModelView, order: str) -> str:
    model.require(
        order == ROPE_SECTION_ORDER.default, ROPE_SECTION_ORDER, f"{ROPE_SECTION_ORDER.default}, without M-RoPE"
    )
    return order


# Any order but the default needs M-RoPE. Architectures that have it use `MROPE` or `section_order`.
ROPE_SECTION_ORDER: Key[str] = text(
    "rope.section_order", "zyxt", "tyxz", use=Use.PINNED, choices=("tyxz", "zyxt"), meaning=_order_without_mrope
)
ROPE_SCALING_TYPE = text(
    "rope.scaling.type", "yarn", "linear", use=Use.ALL_KEYS, choices=("none", "linear", "yarn", "longrope")
)
# The loader keeps the inverse, so two factors with one inverse are the same.
ROPE_SCALING_FACTOR = f32(
    "rope.scaling.factor",
    3.0,
    lambda model: model[ROPE_SCALE_LINEAR],
    use=Use.ALL_KEYS,
    meaning=lambda model, factor: float32(1 / factor) if factor else 1.0,
)
ROPE_SCALE_LINEAR: Key[float] = f32(
    "rope.scale_linear",
    2.5,
    0.0,
    use=Use.NAMED,
    when=lambda model: model.stored(ROPE_SCALING_FACTOR) is None,
    spells=ROPE_SCALING_FACTOR.name,
)
# Long enough for YaRN's ramp to depend on both of its betas.
ROPE_SCALING_ORIGINAL_CONTEXT = u32(
    "rope.scaling.original_context_length", 256, lambda model: model[CONTEXT_LENGTH], use=Use.ALL_KEYS
)
ROPE_SCALING_FINETUNED = flag("rope.scaling.finetuned", True, False, use=Use.ALL_KEYS)
ROPE_SCALING_ATTN_FACTOR = f32("rope.scaling.attn_factor", 1.25, 1.0, use=Use.ALL_KEYS)
ROPE_SCALING_ALPHA = f32("rope.scaling.alpha", 1.5, 0.0, use=Use.ALL_KEYS)

NO_POOLING, MEAN_POOLING, CLS_POOLING, LAST_POOLING, RANK_POOLING = range(5)
POOLING_TYPE = u32("pooling_type", MEAN_POOLING, _UNSPECIFIED, use=Use.ALL_KEYS)
CLASSIFIER_POOLING_TYPE = u32("classifier.pooling_type", CLS_POOLING, _UNSPECIFIED, use=Use.ALL_KEYS)
CLASSIFIER_ACTIVATION = text(
    "classifier.activation", "silu", "tanh", use=Use.ALL_KEYS, choices=("gelu", "silu", "tanh")
)
CLASSIFIER_LABELS = list_of(ValueType.STRING, "classifier.output_labels", ("no", "maybe", "yes"), (), use=Use.ALL_KEYS)
CLASSIFIER_FREE_GUIDANCE = flag("classifier_free_guidance", True, False, use=Use.ALL_KEYS)
DECISION_LABELS = list_of(ValueType.STRING, "decision.labels", ("keep", "drop"), (), use=Use.ALL_KEYS)

HPARAMS: tuple[Key[Any], ...] = (
    *(CONTEXT_LENGTH, EMBEDDING_LENGTH, EMBEDDING_LENGTH_OUT, BLOCK_COUNT, NEXTN_PREDICT_LAYERS),
    *(FEED_FORWARD_LENGTH, EXPERT_COUNT, EXPERT_USED_COUNT, EXPERT_GROUP_COUNT, EXPERT_GROUP_USED_COUNT),
    *(HEAD_COUNT, HEAD_COUNT_KV, KEY_LENGTH, VALUE_LENGTH, KEY_LENGTH_SWA, VALUE_LENGTH_SWA, CAUSAL),
    *(ROPE_DIMENSION_COUNT, ROPE_DIMENSION_COUNT_SWA, ROPE_FREQ_BASE, ROPE_SECTION_ORDER),
    *(ROPE_SCALING_TYPE, ROPE_SCALING_FACTOR, ROPE_SCALE_LINEAR, ROPE_SCALING_ORIGINAL_CONTEXT),
    *(ROPE_SCALING_FINETUNED, ROPE_SCALING_ATTN_FACTOR, ROPE_SCALING_ALPHA),
    *(POOLING_TYPE, CLASSIFIER_POOLING_TYPE, CLASSIFIER_ACTIVATION, CLASSIFIER_LABELS),
    *(CLASSIFIER_FREE_GUIDANCE, DECISION_LABELS),
)

# The heads together are exactly as wide as the embedding.
HEADS_FILL_EMBEDDING = (KEY_LENGTH.pinned(), VALUE_LENGTH.pinned())
# RoPE turns the whole head.
FULL_ROPE = ROPE_DIMENSION_COUNT.pinned()
# Sliding-window blocks have the heads of the other blocks.
SAME_SLIDING_HEADS = (KEY_LENGTH_SWA.pinned(), VALUE_LENGTH_SWA.pinned())
NO_HEADS = (HEAD_COUNT.but(use=Use.ALL_KEYS), HEAD_COUNT_KV.but(use=Use.ALL_KEYS))

# Epsilons, caps and clamps are near the size of the activations, since at a real model's they would have no effect.
RMS_EPSILON = f32("attention.layer_norm_rms_epsilon", 1e-2)
NORM_EPSILON = f32("attention.layer_norm_epsilon", 2e-2)
LOGIT_SCALE = f32("logit_scale", 0.75, 0.0)
EMBEDDING_SCALE = f32("embedding_scale", 1.5, 0.0)
RESIDUAL_SCALE = f32("residual_scale", 0.625, 0.0)
FINAL_LOGIT_SOFTCAPPING = f32("final_logit_softcapping", 2.5, 30.0)
EMBEDDING_LENGTH_PER_LAYER = u32("embedding_length_per_layer_input", sized(20, 32))
HYPER_CONNECTION_COUNT = u32("hyper_connection.count", 4)
HYPER_CONNECTION_EPSILON = f32("hyper_connection.epsilon", 4e-3)
HYPER_CONNECTION_SINKHORN_ITERATIONS = u32("hyper_connection.sinkhorn_iterations", 3)


def class_count(model: ModelView) -> int:
    """The width of a classifier head."""
    return len(model[CLASSIFIER_LABELS]) or 1


# The keys of a model with `square_attention` and RoPE over whole heads.
SQUARE_HEADS = (*HEADS_FILL_EMBEDDING, FULL_ROPE)
# The loader makes the output as wide as all residual streams together.
STREAMS_OUT = EMBEDDING_LENGTH_OUT.but(
    inert=True, meaning=lambda model, length: model[HYPER_CONNECTION_COUNT] * model.embd
)
# The last blocks of a decision model, which score answers.
DECISION_BLOCK_COUNT = u32("decision.block_count", 1, 0, use=Use.NAMED)
