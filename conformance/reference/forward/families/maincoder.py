"""Maincoder and Maion Coder."""

from ... import forward as f
from ..attention_variants import attention_normed_after_rope
from ..sliding_rope import rope_if_sliding


def _maincoder_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return attention_normed_after_rope(block, x, f.rope_of(block, f.NEIGHBOURS))


@f.forward("maincoder")
def maincoder(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _maincoder_attention)


def _maion_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=rope_if_sliding(block, f.HALVES), qk_norm=f.rms_norm)


def _dense_or_latent_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    routing = f.route(block, block.linear("ffn_gate_inp", x), normalize=True)
    return block.linear("ffn_latent_up", f.run_experts(block, block.linear("ffn_latent_down", x), routing))


@f.forward("maion-coder")
def maion_coder(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _maion_attention, _dense_or_latent_experts, wiring=f.sandwich_block)
