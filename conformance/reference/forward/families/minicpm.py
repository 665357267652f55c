"""MiniCPM and Refact, which load as Llama does, and MiniCPM3 and PLM, which have latent attention."""

import math
from functools import partial

from ....architectures import keys as k
from ... import forward as f
from ..latent import fixed_epsilon_norm
from .llama import dense_or_mixtral

# The settings of all models whose files do not state them. Logits shrink as the width grows from the base.
_EMBEDDING_SCALE, _DEPTH_SCALE, _BASE_WIDTH = 12.0, 1.4, 256

INVERTED_LOGIT_SCALE = f.Departure(
    "inverted-logit-scale",
    "the target multiplies the logits of a file without a logit scale by what should divide them",
)
EXPERTS_SKIPPED = f.Departure(
    "experts-skipped", "the target loads the experts, and computes a bare SiLU in their place"
)


def _scaled_stack(model: f.ModelWeights, x: f.Array, attention: f.Layer, scale: float) -> f.Array:
    for block in model.blocks:
        x = x + scale * attention(block, f.rms_norm(block, "attn_norm", x))
        x = block.record(x + scale * dense_or_mixtral(block, f.rms_norm(block, "ffn_norm", x)))
    return f.rms_norm(model, "output_norm", x)


@f.forward("minicpm", after="ml-explore/mlx-lm")
def minicpm(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = _scaled_stack(model, model.embed(tokens), partial(f.attention, rope=f.NEIGHBOURS), model[k.RESIDUAL_SCALE] or 1)
    is_stated = model.view.stored(k.LOGIT_SCALE) is not None
    divisor = (
        model[k.LOGIT_SCALE] if is_stated or model.departs(INVERTED_LOGIT_SCALE) else model.view.embd / _BASE_WIDTH
    )
    return model.head(x / divisor)


@f.forward("minicpm3", after=f.TRANSFORMERS)
def minicpm3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.latent_attention, rope=f.HALVES, norm=fixed_epsilon_norm)
    scale = _DEPTH_SCALE / math.sqrt(len(model.blocks))
    x = _scaled_stack(model, _EMBEDDING_SCALE * model.embed(tokens), attention, scale)
    return model.head(x * _BASE_WIDTH / model.view.embd)


@f.forward("plm")
def plm(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.latent_attention, rope=f.NEIGHBOURS)
    return f.decoder(model, tokens, attention, partial(f.ffn, activation=f.squared_relu))


def _refact_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.silu(x) if block.has("ffn_gate_inp") and block.departs(EXPERTS_SKIPPED) else dense_or_mixtral(block, x)


@f.forward("refact")
def refact(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=None, bias=f.alibi(model, model.view.heads, 8.0))
    return f.decoder(model, tokens, attention, _refact_ffn)
