"""Spark 2.5, Domyn Edge and Ricursive."""

from functools import partial

from ....architectures.families.spark2_5 import SWIGLU_CLAMP
from ... import forward as f
from ..attention_variants import output_gate
from ..sliding_rope import rope_if_sliding


def _spark_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=f.HALVES, gate=output_gate(block, x))


@f.forward("spark2_5", after="ml-explore/mlx-lm", has_gelu=True)
def spark2_5(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(
        model, tokens, _spark_attention, partial(f.gated_ffn, unit=lambda gate, up: f.exact_gelu(gate) * up)
    )


@f.forward("domynedge")
def domynedge(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Queries are normed too, but without a weight."""
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm), wiring=f.sandwich_block)


def _ricursive_attention(block: f.BlockWeights, x: f.Array, embedded: f.Array) -> f.Array:
    """Values are projected from a learned blend of the block's input and the token's embedding."""
    share = f.sigmoid(block.weight("attn_vres_lambda")) if block.has("attn_vres_lambda") else 1.0
    rope, sizes = rope_if_sliding(block, f.HALVES), block.sizes
    q = rope(f.rms_norm(block, "attn_q_norm", f.per_head(block.linear("attn_q", x), sizes.heads)))
    k = rope(f.rms_norm(block, "attn_k_norm", f.per_head(block.linear("attn_k", x), sizes.kv_heads)))
    v = f.per_head(block.linear("attn_v", share * x + (1 - share) * embedded), sizes.kv_heads)
    return block.linear("attn_output", f.attend(q, k, v, f.visible(block)) * output_gate(block, x))


def _ricursive_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.gated_ffn(block, x, f.clamped_swiglu(block.own(SWIGLU_CLAMP), before_activation=True))


@f.forward("ricursive", after="vllm-project/vllm")
def ricursive(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(_ricursive_attention, embedded=model.embed(tokens))
    return f.decoder(model, tokens, attention, _ricursive_ffn, wiring=f.sandwich_block)
