"""Mamba, and Jamba and Falcon-H1, which add attention to it."""

from functools import partial

from ....architectures.families.mamba import NORMS_STEP_B_C
from ... import forward as f
from .. import state_space


def suffixless_norm(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    """An RMS norm whose weight may be stored under the bare stem."""
    return f.rms_norm(owner, stem, x) * owner.optional(stem, 1.0)


def _stack(model: f.ModelWeights, tokens: f.Tokens, layer: f.Layer) -> f.Array:
    """From tokens to logits, where each block is one layer."""
    x = model.embed(tokens)
    for block in model.blocks:
        x = block.record(x + layer(block, f.rms_norm(block, "attn_norm", x)))
    return model.head(f.rms_norm(model, "output_norm", x))


@f.forward("mamba", after=f.TRANSFORMERS)
def mamba(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    norm = f.rms_norm if model[NORMS_STEP_B_C] else None
    return _stack(model, tokens, partial(state_space.mamba, norm=norm))


@f.forward("mamba2", after=f.TRANSFORMERS)
def mamba2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _stack(model, tokens, state_space.mamba2)


@f.forward("jamba", after=f.TRANSFORMERS)
def jamba(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    def mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
        return f.attention(block, x, rope=None) if block.sizes.kv_heads else state_space.mamba(block, x, f.rms_norm)

    return f.decoder(model, tokens, mixer, f.dense_or_experts)


@f.forward("falcon-h1", after=f.TRANSFORMERS)
def falcon_h1(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The converter folds the model's many multipliers into its weights."""

    def side_by_side(block: f.BlockWeights, x: f.Array) -> f.Array:
        return f.attention(block, x, rope=f.HALVES) + state_space.mamba2(block, x)

    return f.decoder(model, tokens, side_by_side, norm=suffixless_norm)
