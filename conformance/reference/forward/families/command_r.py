"""Command R, Cohere 2, StableLM and Chameleon."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys
from ....architectures.families.command_r import SWIN_NORM
from ... import forward as f

FIRST_ROW_MASKED = f.Departure("first-row-masked", "the target rules out image tokens only at a batch's first position")
FFN_WITHOUT_RESIDUAL = f.Departure(
    "ffn-without-residual", "the target feeds the FFN the normed output of attention, and not the residual stream"
)

# Where Chameleon's vocabulary has the codes of its image tokenizer.
_IMAGE_TOKENS = slice(4, 8196)


def scaled_logits(model: f.Weights, logits: f.Array) -> f.Array:
    return logits * (model[keys.LOGIT_SCALE] or 1.0)


def cohere_rope(block: f.BlockWeights) -> f.Rope:
    """There is one base, for sliding blocks too."""
    return replace(f.rope_of(block, f.NEIGHBOURS), base=block[keys.ROPE_FREQ_BASE])


def _head_norm(block: f.Weights, stem: str, x: f.Array) -> f.Array:
    """Only some models have it. Each head has weights of its own."""
    return f.layer_norm(block, stem, x) if block.has(stem) else x


@f.forward("command-r", after=f.TRANSFORMERS)
def command_r(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=f.NEIGHBOURS, qk_norm=_head_norm)
    return scaled_logits(model, f.decoder(model, tokens, attention, norm=f.layer_norm, wiring=f.parallel_block))


@f.forward("cohere2", after=f.TRANSFORMERS)
def cohere2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
        return f.attention(block, x, rope=cohere_rope(block) if block.sliding else None)

    return scaled_logits(model, f.decoder(model, tokens, attention, norm=f.layer_norm, wiring=f.parallel_block))


@f.forward("stablelm", after=f.TRANSFORMERS)
def stablelm(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=f.HALVES, qk_norm=_head_norm)
    wiring = f.pre_norm_block if model.has("blk.0.ffn_norm") else f.parallel_block
    return f.decoder(model, tokens, attention, norm=f.layer_norm, wiring=wiring)


def _swin_block(block: f.BlockWeights, x: f.Array, mixer: f.Layer, feed_forward: f.Layer, norm: f.Norm) -> f.Array:
    attended = norm(block, "attn_norm", mixer(block, x))
    x = x + attended
    fed = attended if block.departs(FFN_WITHOUT_RESIDUAL) else x
    return block.record(x + norm(block, "ffn_norm", feed_forward(block, fed)))


@f.forward("chameleon", after=f.TRANSFORMERS)
def chameleon(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=f.NEIGHBOURS, qk_norm=partial(f.layer_norm, epsilon=1e-5))
    logits = f.decoder(model, tokens, attention, wiring=_swin_block if model[SWIN_NORM] else f.pre_norm_block)
    logits[: 1 if model.departs(FIRST_ROW_MASKED) else None, _IMAGE_TOKENS] = -np.inf
    return logits
