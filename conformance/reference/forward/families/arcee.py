"""Arcee, SmolLM3, Seed-OSS, Pangu, Apertus, CogVLM's text side and Talkie."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys
from ....architectures.families.arcee import XIELU
from ... import forward as f


@f.forward("arcee", after=f.TRANSFORMERS)
def arcee(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS), partial(f.ffn, activation=f.squared_relu))


@f.forward("smollm3", after=f.TRANSFORMERS)
def smollm3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Llama, but for the blocks that the RoPE pattern leaves out."""
    return f.decoder(model, tokens, partial(f.attention, rope=f.NEIGHBOURS))


@f.forward("seed_oss", after=f.TRANSFORMERS)
def seed_oss(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    wiring = partial(f.pre_norm_block, second_norm="post_attention_norm")
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES), wiring=wiring)


@f.forward("pangu-embedded", after="vllm-project/vllm")
def pangu_embedded(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    def attention(block: f.BlockWeights, x: f.Array) -> f.Array:
        # The loader takes factors for the frequencies, as Llama's does, but the model has none.
        return f.attention(block, x, rope=replace(f.rope_of(block, f.HALVES), divisors=1.0))

    return f.decoder(model, tokens, attention)


def _xielu(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Quadratic above 0 and exponential below. The file has both alphas as they are before the softplus."""
    alpha_n, alpha_p, beta, epsilon = (np.array(block.own(key)) for key in XIELU)
    below = (beta + f.softplus(alpha_n)) * (np.expm1(np.minimum(x, epsilon)) - x)
    result: f.Array = beta * x + np.where(x > 0, f.softplus(alpha_p) * x * x, below)
    return result


@f.forward("apertus", after=f.TRANSFORMERS)
def apertus(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm)
    return f.decoder(model, tokens, attention, lambda block, x: f.ffn(block, x, partial(_xielu, block)))


def _cogvlm_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The projection is cut at multiples of the embedding length. RoPE has no settings."""
    sizes, fused = block.sizes, block.linear("attn_qkv", x)
    q, k, v = (
        f.per_head(fused[:, part * sizes.embd :][:, : heads * sizes.key_length], heads)
        for part, heads in enumerate((sizes.heads, sizes.kv_heads, sizes.kv_heads))
    )
    rope = f.Rope(f.HALVES, block.positions, sizes.key_length, base=10000.0)
    return block.linear("attn_output", f.attend(rope(q), rope(k), v, f.visible(block)))


@f.forward("cogvlm", after="InternLM/lmdeploy")
def cogvlm(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _cogvlm_attention)


def _talkie_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    """The norms follow RoPE, and the weight of the queries' is one gain for each head."""
    rope, (q, k, v) = f.rope_of(block, f.HALVES), f.project_qkv(block, x)
    q, k = f.rms_norm(block, "attn_q_norm", rope(q)), f.rms_norm(block, None, rope(k))
    return block.linear("attn_output", f.attend(q, k, v, f.visible(block)))


@f.forward("talkie", after="talkie-lm/talkie")
def talkie(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The gains of attention and the FFN are the scales of their last projections."""
    x = embedded = f.rms_norm(model, None, model.embed(tokens))
    for block in model.blocks:
        x = x + _talkie_attention(block, f.rms_norm(block, None, x))
        x = x + f.gated_ffn(block, f.rms_norm(block, None, x))
        x = block.record(x + embedded * block.weight("layer_output_scale"))
    return model.head(f.rms_norm(model, None, x)) * model[keys.LOGIT_SCALE]
