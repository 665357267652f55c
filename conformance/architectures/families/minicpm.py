"""MiniCPM and Refact, which load as Llama does, and MiniCPM3 and PLM, which have latent attention."""

import math
from collections.abc import Iterator

from ...container.values import float32
from .. import RARE, Block, ModelView, Slot, Use, architecture
from .. import blocks as b
from .. import keys as k
from .. import variants as v
from .granite import assume_granite


def _default_residual_scale(model: ModelView) -> float:
    blocks = model.main_block_count
    # Rounded after each step, as the loader works in float32.
    return float32(1.4) / float32(math.sqrt(blocks)) if blocks else math.inf


@architecture(
    "minicpm",
    keys=[
        k.RMS_EPSILON,
        k.FULL_ROPE,
        k.EMBEDDING_SCALE.optional(12.0),
        k.RESIDUAL_SCALE.optional(_default_residual_scale),
        k.LOGIT_SCALE.optional(lambda model: 256 / model.embd if model.embd else 1.0),
        k.ROPE_SCALING_FINETUNED.but(sample=False, inert=True, meaning=lambda model, finetuned: True),
    ],
    variants=[v.MOE, v.LONGROPE, v.LONGROPE_SHORT],
    tokenizer="spm",
)
# Refact's loader takes experts and RoPE factors, and its graph uses neither.
@architecture(
    "refact",
    keys=[k.RMS_EPSILON],
    variants=[v.MOE, v.LONGROPE],
    unread=("*.attn_output.bias", "*.ffn_*.bias", "*_exps.*", "*.ffn_gate_inp.weight"),
    rotates=b.never,
)
def minicpm(model: ModelView) -> Iterator[Slot]:
    if model.architecture.name == "minicpm":
        assume_granite(model)
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.rope_factors(block)
        yield from b.norms(block, "attn_norm", "ffn_norm")
        yield from b.attention(block, output_bias=RARE)
        yield from b.dense_or_experts(block)


# The latent is expanded before it is cached, so every head has its own keys and values.
_EXPANDED_LATENT = (
    k.RMS_EPSILON,
    k.KV_LORA_RANK,
    k.HEAD_COUNT_KV.pinned(),
    k.KEY_LENGTH.but(sample=k.KEY_LENGTH_MLA.sample),
    k.VALUE_LENGTH.but(sample=k.VALUE_LENGTH_MLA.sample),
    k.ROPE_DIMENSION_COUNT.but(use=Use.MINIMAL),
)


def _latent_attention(block: Block) -> Iterator[Slot]:
    fits = block.rope_length <= block.key_length
    block.model.require(fits, k.ROPE_DIMENSION_COUNT, f"at most the key length, {block.key_length}")
    yield from b.norms(block, "attn_norm", "ffn_norm")
    yield from b.latent_attention(block)


@architecture(
    "minicpm3",
    # The embedding is scaled by 12, beside which the usual epsilon has no effect.
    keys=[*_EXPANDED_LATENT, k.RMS_EPSILON.but(sample=0.25), k.Q_LORA_RANK],
    variants=[v.LONGROPE],
    tokenizer="spm",
)
def minicpm3(model: ModelView) -> Iterator[Slot]:
    model.require(model[k.Q_LORA_RANK], k.Q_LORA_RANK, "above 0")
    yield from b.embeddings(model)
    for block in model.blocks:
        yield from b.longrope_factors(model, model.rope_length)
        yield from _latent_attention(block)
        yield from b.gated_ffn(block)


@architecture("plm", keys=_EXPANDED_LATENT)
def plm(model: ModelView) -> Iterator[Slot]:
    yield from b.embeddings(model, output=None)
    for block in model.blocks:
        yield from _latent_attention(block)
        yield from b.ffn(block)
