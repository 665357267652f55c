"""Granite: Llama with four multipliers. Dense, with experts, with sliding windows, and with Mamba 2."""

from collections.abc import Iterable

import numpy as np

from ....architectures import keys
from ....architectures.families.granite import USES_ROPE
from ... import forward as f
from ..state_space import mamba2


def _mixer(block: f.BlockWeights, x: f.Array, rope: f.Pairing | None) -> f.Array:
    if block.has("ssm_in"):
        return mamba2(block, x)
    return f.attention(block, x, rope=rope, scale=block[keys.ATTENTION_SCALE] or None)


def _shared_expert(block: f.BlockWeights, x: f.Array) -> f.Array:
    if block.has("ffn_up_shexp") and not block.has("ffn_gate_shexp"):
        return block.linear("ffn_down_shexp", f.swiglu(*np.split(block.linear("ffn_up_shexp", x), 2, axis=-1)))
    return f.shared_experts(block, x)


def _feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    return f.experts(block, x, normalize=True) + _shared_expert(block, x)


def stack(model: f.ModelWeights, tokens: f.Tokens, blocks: Iterable[f.BlockWeights], *, has_rope: bool) -> f.Array:
    """From tokens to logits."""
    x, share = model.embed(tokens), model[keys.RESIDUAL_SCALE] or 1.0
    for block in blocks:
        x = x + share * _mixer(block, f.rms_norm(block, "attn_norm", x), f.NEIGHBOURS if has_rope else None)
        x = block.record(x + share * _feed_forward(block, f.rms_norm(block, "ffn_norm", x)))
    return model.head(f.rms_norm(model, "output_norm", x)) / (model[keys.LOGIT_SCALE] or 1.0)


@f.forward("granite", "granitehybrid", after=f.TRANSFORMERS)
def granite(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return stack(model, tokens, model.blocks, has_rope=model[USES_ROPE])


@f.forward("granitemoe", "granite_swa", after=f.TRANSFORMERS)
def granitemoe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return stack(model, tokens, model.blocks, has_rope=True)
