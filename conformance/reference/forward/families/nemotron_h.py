"""Nemotron-H: each main block is one of Mamba 2, attention without positions, or feed-forward."""

from ....architectures import keys
from ... import forward as f
from ..state_space import mamba2

CENTRED_MTP_NORM = f.Departure("centred-mtp-norm", "the target ends the MTP block with a layer norm, not an RMS norm")


def _experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    """They have no gate, and the routed ones may work in a latent space."""

    def expert(number: int, rows: f.Array) -> f.Array:
        return block.expert("ffn_down_exps", number, f.squared_relu(block.expert("ffn_up_exps", number, rows)))

    def projected(stem: str, rows: f.Array) -> f.Array:
        return block.linear(stem, rows) if block.has(stem) else rows

    routing = f.route(block, block.linear("ffn_gate_inp", x), gating=keys.SIGMOID)
    routed = projected("ffn_latent_up", f.mix(projected("ffn_latent_down", x), routing, expert))
    return routed + f.ffn(block, x, f.squared_relu, suffix="_shexp")


def _feed_forward(block: f.BlockWeights, x: f.Array) -> f.Array:
    return _experts(block, x) if block.has("ffn_gate_inp") else f.ffn(block, x, f.squared_relu)


@f.forward("nemotron_h", "nemotron_h_moe", after=f.TRANSFORMERS)
def nemotron_h(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        normed = f.rms_norm(block, "attn_norm", x)
        if block.sizes.ff:
            # llama.cpp shows only these blocks, and shows them before the residual is added.
            x = x + block.record(_feed_forward(block, normed))
        else:
            x = x + (f.attention(block, normed, rope=None) if block.sizes.kv_heads else mamba2(block, normed))
    return model.head(f.rms_norm(model, "output_norm", x))


@f.draft("nemotron_h_moe")
def nemotron_h_draft(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    """After vLLM, since transformers has no MTP head. The file holds its two layers as one block."""
    block = model.mtp_block
    x = f.mtp_input(block, tokens, states)
    x = x + f.attention(block, f.rms_norm(block, "attn_norm", x), rope=None)
    x = block.record(x + _experts(block, f.rms_norm(block, "post_attention_norm", x)))
    return f.mtp_head(block, x, f.layer_norm if block.departs(CENTRED_MTP_NORM) else f.rms_norm)
