"""Falcon and MPT."""

from ... import forward as f
from .bert import norm_across_heads
from .gpt2 import stack, stated_alibi


@f.forward("falcon", after=f.TRANSFORMERS, has_gelu=True)
def falcon(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Attention and the FFN run side by side. In the larger models attention has a norm of its own."""
    x = model.embed(tokens)
    for block in model.blocks:
        normed = f.layer_norm(block, "attn_norm", x)
        attended = f.layer_norm(block, "attn_norm_2", x) if block.has("attn_norm_2") else normed
        x = block.record(x + f.attention(block, attended, rope=f.HALVES) + f.ffn(block, normed, f.exact_gelu))
    return model.head(f.layer_norm(model, "output_norm", x))


def _mpt_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    qk_norm = norm_across_heads if block.has("attn_q_norm") else None
    return f.attention(block, x, rope=None, qk_norm=qk_norm, bias=stated_alibi(block))


def _mpt_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """AWQ multiplies the down projection's columns by scales, and divides its input by them."""
    return f.ffn(block, x, lambda up: f.exact_gelu(up) / block.optional("ffn.act.scales", 1.0))


@f.forward("mpt", after=f.TRANSFORMERS, has_gelu=True)
def mpt(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    if model.has("position_embd"):
        x = x + model.lookup("position_embd", model.positions)
    return stack(model, x, _mpt_attention, _mpt_ffn)
