"""DFlash, which drafts a block of tokens at once, on its own blocks or on those of DeepSeek 4 or Mistral Large 4."""

from collections.abc import Iterator
from typing import Any

from .. import OPTIONAL, RARE, REQUIRED, Block, Key, ModelView, Run, Slot, Use, Variant, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from ..key import Form, flag, sized, text, u32, u32_array
from .deepseek4 import assume_sliding_heads
from .dflash_heads import BLOCK_SIZE, HEAD_KEYS, HEAD_VARIANTS, head, state_width
from .eagle3 import TARGET, TARGET_LAYERS, draft_head, has_reduced_vocabulary


def is_deepseek(model: ModelView) -> bool:
    return model[k.HYPER_CONNECTION_COUNT] > 0


def is_mistral(model: ModelView) -> bool:
    return not is_deepseek(model) and model.stored(k.KV_LORA_RANK) is not None


def _has_pattern(model: ModelView) -> bool:
    """Every block of the other backbones slides."""
    return not is_deepseek(model) and not is_mistral(model) and model[k.SLIDING_WINDOW] > 0


OUTPUT_GROUPS = u32("attention.output_group_count", 2)
_OUTPUT_RANK = u32("attention.output_lora_rank", sized(12, 32))
SINGLE_PASS = flag("hyper_connection.single_pass", True, False, use=Use.NAMED)
# The loader takes nothing but zeros, and so keeps nothing of it.
_COMPRESS_RATIOS = u32_array("attention.compress_ratios", 0, 0, form=Form.PADDED, inert=True)
_DEEPSEEK_KEYS: tuple[Key[Any], ...] = (
    *(k.Q_LORA_RANK, OUTPUT_GROUPS, _OUTPUT_RANK, _COMPRESS_RATIOS),
    *(k.HYPER_CONNECTION_SINKHORN_ITERATIONS, k.HYPER_CONNECTION_EPSILON, SINGLE_PASS),
    *(k.EXPERT_FEED_FORWARD_LENGTH, k.EXPERT_SHARED_COUNT),
    *(k.EXPERT_WEIGHTS_SCALE.mandatory(), k.EXPERT_WEIGHTS_NORM.mandatory()),
    k.EXPERT_GATING_FUNC.but(sample=k.SQRT_SOFTPLUS, choices=(k.SQRT_SOFTPLUS,)),
    k.SWIGLU_CLAMP_EXP.mandatory(),
    k.INHERITED_SHARED_CLAMP,
)
_MISTRAL_KEYS: tuple[Key[Any], ...] = (k.KEY_LENGTH_MLA, k.VALUE_LENGTH_MLA, k.YARN_LOG_MULTIPLIER.but(use=Use.PLAIN))
ACTIVATION = text(
    "hidden_activation",
    "gelu",
    "silu",
    use=Use.ALL_KEYS,
    choices=("silu", "gelu", "gelu_pytorch_tanh", "swigluoai"),
    meaning=lambda model, name: name.removesuffix("_pytorch_tanh"),
)

_KEYS: tuple[Key[Any], ...] = (
    k.RMS_EPSILON,
    TARGET_LAYERS,
    *HEAD_KEYS,
    *(k.EMBEDDING_SCALE, k.ATTENTION_SCALE, k.ATTENTION_VALUE_SCALE, k.LOGIT_SCALE),
    k.FINAL_LOGIT_SOFTCAPPING.optional(0.0),
    ACTIVATION,
    k.OPTIONAL_SECTIONS,
    k.section_order(any),
    k.ROPE_PATTERN.but(use=Use.ALL_KEYS),
    k.SLIDING_WINDOW.optional(0),
    k.SLIDING_WINDOW_PATTERN.but(when=_has_pattern),
    *k.SAME_SLIDING_HEADS,
    k.HYPER_CONNECTION_COUNT.optional(0, use=Use.NAMED),
    # Its presence selects the backbone, so 0 is not the same as absent.
    k.KV_LORA_RANK.optional(None, use=Use.NAMED, when=lambda model: not is_deepseek(model)),
    *(key.but(when=is_deepseek) for key in _DEEPSEEK_KEYS),
    *(key.but(when=is_mistral) for key in _MISTRAL_KEYS),
)

_ONE_KV_HEAD = Variant("", {k.HEAD_COUNT_KV: 1, k.ROPE_DIMENSION_COUNT: 8}, layouts=("dspark",))
_DEEPSEEK = _ONE_KV_HEAD.but({**v.MOE.values, k.HYPER_CONNECTION_COUNT: 4}, name="deepseek4")
_MISTRAL = _ONE_KV_HEAD.but({k.KV_LORA_RANK: 24, k.KEY_LENGTH: 32, k.VALUE_LENGTH: 24}, name="mistral-large4")


def _feature_width(model: ModelView) -> int:
    return (len(model[TARGET_LAYERS]) or 1) * model.embd


def _window(model: ModelView) -> int:
    """Where a block of tokens shares the window of its first, the loader widens that by one."""
    return model[k.SLIDING_WINDOW] + (is_mistral(model) or model[SINGLE_PASS])


def _own_block(block: Block) -> Iterator[Slot]:
    queries = block.heads * block.key_length
    yield block.model.weight("rope_freqs", block.key_length // 2, need=RARE)
    yield block.weight("attn_q", block.embd, queries)
    yield block.weight("attn_k", block.embd, block.kv_heads * block.key_length)
    # Without it, the keys serve as values.
    yield block.weight(
        "attn_v", block.embd, block.kv_heads * block.value_length, need=OPTIONAL, uneven=not block.sliding
    )
    yield block.weight("attn_output", queries, block.embd)
    yield from b.qk_norms(block)
    yield block.weight("attn_sinks", block.heads, need=RARE, uneven=not block.sliding)
    yield from b.norms(block, "post_attention_norm", "post_ffw_norm", need=RARE)
    yield block.weight("layer_output_scale", 1, need=RARE)
    yield from b.gated_ffn(block)


def _deepseek_ends(model: ModelView) -> Iterator[Slot]:
    model.require(model[k.SLIDING_WINDOW], k.SLIDING_WINDOW, "above 0")
    model.require(model[OUTPUT_GROUPS], OUTPUT_GROUPS, "above 0")
    model.require(not any(model[_COMPRESS_RATIOS]), _COMPRESS_RATIOS, "0 for every block")
    assume_sliding_heads(model)
    if not model[SINGLE_PASS]:
        yield from b.hyper_connection_head(model)


def _deepseek_block(block: Block) -> Iterator[Slot]:
    model, embd = block.model, block.embd
    length, q_rank = model[k.KEY_LENGTH_SWA], model[k.Q_LORA_RANK]
    groups, rank = model[OUTPUT_GROUPS], model[_OUTPUT_RANK]
    yield block.weight("attn_sinks", block.heads)
    yield block.weight("attn_q_a", embd, q_rank)
    yield block.weight("attn_q_a_norm", q_rank)
    yield block.weight("attn_q_b", q_rank, block.heads * length)
    yield block.weight("attn_kv", embd, length)
    yield block.weight("attn_kv_a_norm", length)
    yield block.weight("attn_output_a", block.heads * length // groups, rank * groups, any_shape=True)
    yield block.weight("attn_output_b", groups * rank, embd)
    yield from b.hyper_connections(block)
    yield from b.experts(block, router_bias=REQUIRED)
    yield from b.shared_experts(block, block.expert_ff * model[k.EXPERT_SHARED_COUNT])


def _mistral_ends(model: ModelView) -> Iterator[Slot]:
    cached = model[k.KV_LORA_RANK] + model[k.ROPE_DIMENSION_COUNT]
    model.require(model[k.SLIDING_WINDOW], k.SLIDING_WINDOW, "above 0")
    model.require(model[k.KEY_LENGTH] == cached, k.KEY_LENGTH, f"the KV rank plus the RoPE length, {cached}")
    model.require(model[BLOCK_SIZE], BLOCK_SIZE, "above 0")
    yield model.weight("mask_embd", model.embd, model[BLOCK_SIZE] - 1)


def _mistral_block(block: Block) -> Iterator[Slot]:
    model, embd, heads = block.model, block.embd, block.heads
    rank, rotated = model[k.KV_LORA_RANK], model[k.ROPE_DIMENSION_COUNT_SWA]
    key_length = model[k.KEY_LENGTH_MLA] or model[k.KEY_LENGTH_SWA]
    value_length = model[k.VALUE_LENGTH_MLA] or model[k.VALUE_LENGTH_SWA]
    yield block.weight("attn_q", embd, heads * key_length)
    yield block.weight("attn_kv_a_mqa", embd, rank + rotated)
    yield block.weight("attn_kv_a_norm", rank)
    yield block.weight("attn_k_b", key_length - rotated, rank, heads)
    yield block.weight("attn_v_b", rank, value_length, heads)
    yield block.weight("attn_output", heads * value_length, embd)
    yield from b.gated_ffn(block)


@architecture(
    "dflash",
    keys=_KEYS,
    variants=[
        *HEAD_VARIANTS,
        Variant("borrowed-embedding", exclude=("token_embd.weight",)),
        Variant("temporal-rope", {k.ROPE_SECTIONS: (8, 0, 0, 0)}),
        _DEEPSEEK,
        _DEEPSEEK.but({SINGLE_PASS: True}, name="deepseek41"),
        _MISTRAL,
    ],
    run=Run(
        process="cache-features",
        feature_width=_feature_width,
        block_length=lambda model: model[BLOCK_SIZE],
        state_width=state_width,
        partial_head=has_reduced_vocabulary,
    ),
    drafts_for=TARGET,
    getters={"n_swa": _window},
    rotates=b.by_pattern,
)
def dflash(model: ModelView) -> Iterator[Slot]:
    b.assume_some_rope(model)
    if model.stored(k.ROPE_DIMENSION_COUNT_SWA):
        b.assume_positive(model, k.ROPE_DIMENSION_COUNT_SWA)
    yield model.weight("token_embd", model.embd, model.vocab, need=OPTIONAL)
    yield model.weight("fc", _feature_width(model), model.embd, scaled_as="fc")
    yield from b.norms(model, "enc.output_norm")
    yield from draft_head(model)
    yield from head(model, recurrent=is_mistral(model))
    backbone = _own_block
    if is_deepseek(model):
        backbone = _deepseek_block
        yield from _deepseek_ends(model)
    elif is_mistral(model):
        backbone = _mistral_block
        yield from _mistral_ends(model)
    for block in model.blocks:
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from backbone(block)
