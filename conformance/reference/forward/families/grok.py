"""Grok, DBRX and Arctic."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys
from ....architectures.families.grok import ROUTER_SOFTCAPPING, SCORE_SCALE, YARN_EXTRAPOLATION
from ... import forward as f

NORMALIZED_EXPERTS = f.Departure("normalized-experts", "the target scales the chosen experts' weights to a sum of 1")
YARN_MAGNITUDE = f.Departure("yarn-magnitude", "the target multiplies queries and keys by YaRN's magnitude")


def _grok_rope(block: f.BlockWeights) -> f.Rope:
    """Grok's YaRN leaves the magnitude alone, and may spare the fast pairs only in part."""
    rope, extrapolation = f.rope_of(block, f.HALVES), block[YARN_EXTRAPOLATION]
    if extrapolation < 0:
        extrapolation = 1.0 if rope.yarn else 0.0
    if not extrapolation:
        return replace(rope, yarn=None, magnitude=block[keys.ROPE_SCALING_ATTN_FACTOR])
    yarn = f.Yarn(block[keys.ROPE_SCALING_ORIGINAL_CONTEXT], block[keys.YARN_BETA_FAST], block[keys.YARN_BETA_SLOW])
    spared = extrapolation * (1.0 - yarn.slowed_share(rope.length, rope.base))
    magnitude = block[keys.ROPE_SCALING_ATTN_FACTOR]
    if block.departs(YARN_MAGNITUDE):
        magnitude *= f.yarn_magnitude(rope.factor)
    return replace(rope, yarn=None, factor=1.0, divisors=1 / (spared + (1 - spared) / rope.factor), magnitude=magnitude)


def _grok_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Past the temperature length, the capped scores grow with the logarithm of the query's position."""
    rope, (q, k, v) = _grok_rope(block), f.project_qkv(block, x)
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], axis=1) for each in (rope(k), v))
    scores: f.Array = rope(q).swapaxes(0, 1) @ k.transpose(1, 2, 0) * block[SCORE_SCALE]
    scores = f.softcap(scores, block[keys.ATTENTION_LOGIT_SOFTCAPPING])
    if (length := block[keys.TEMPERATURE_LENGTH]) > 1:
        scores = scores * np.log(np.maximum(block.positions, length))[:, None] / math.log(length)
    shares = f.softmax(np.where(f.visible(block), scores, -np.inf))
    return block.linear("attn_output", (shares @ v.swapaxes(0, 1)).swapaxes(0, 1).reshape(len(x), -1))


def _grok_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Grok 2 caps the router's logits and has a dense FFN beside the experts. Grok 1 has neither."""
    cap = block[ROUTER_SOFTCAPPING] if block.view.stored(ROUTER_SOFTCAPPING) else 0.0
    logits = f.softcap(block.linear("ffn_gate_inp", x), cap)
    routed = f.run_experts(block, x, f.route(block, logits, normalize=block.departs(NORMALIZED_EXPERTS)), f.geglu)
    return (routed + f.gated_ffn(block, x, f.geglu)) / math.sqrt(2) if block.has("ffn_up") else routed


@f.forward("grok", after="sgl-project/sglang", has_gelu=True)
def grok(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        last_norm = "layer_output_norm" if block.has("layer_output_norm") else "post_ffw_norm"
        x = x + f.rms_norm(block, "attn_output_norm", _grok_attention(block, f.rms_norm(block, "attn_norm", x)))
        x = block.record(x + f.rms_norm(block, last_norm, _grok_experts(block, f.rms_norm(block, "ffn_norm", x))))
    logits = model.head(f.rms_norm(model, "output_norm", x)) * model[keys.LOGIT_SCALE]
    return f.softcap(logits, model[keys.FINAL_LOGIT_SOFTCAPPING])


@f.forward("dbrx", after=f.TRANSFORMERS)
def dbrx(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention, experts = partial(f.attention, rope=f.HALVES), partial(f.experts, normalize=True)
    wiring = partial(f.pre_norm_block, second_norm="attn_output_norm")
    return f.decoder(model, tokens, attention, experts, f.layer_norm, wiring=wiring)


@f.forward("arctic", after="vllm-project/vllm")
def arctic(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The experts read the block's input, beside a dense block."""
    x = model.embed(tokens)
    for block in model.blocks:
        normalize = block.own(keys.EXPERT_USED_COUNT) > 1 or block.departs(NORMALIZED_EXPERTS)
        routed = f.experts(block, f.rms_norm(block, "ffn_norm_exps", x), normalize=normalize)
        x = x + f.attention(block, f.rms_norm(block, "attn_norm", x), rope=f.NEIGHBOURS)
        x = block.record(x + f.gated_ffn(block, f.rms_norm(block, "ffn_norm", x)) + routed)
    return model.head(f.rms_norm(model, "output_norm", x))
