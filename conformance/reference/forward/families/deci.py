"""Deci and OpenELM."""

from functools import partial

from ... import forward as f

ATTENTION_DROPPED = f.Departure("attention-dropped", "the target leaves out the attention of a block without an FFN")


def _deci_block(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Either half may have been pruned, and attention may have been replaced by a linear layer."""
    sizes = block.sizes
    if sizes.heads and (sizes.ff or not block.departs(ATTENTION_DROPPED)):
        normed = f.rms_norm(block, "attn_norm", x)
        x = x + (
            f.attention(block, normed, rope=f.NEIGHBOURS) if sizes.kv_heads else block.linear("attn_output", normed)
        )
    if sizes.ff:
        x = x + f.gated_ffn(block, f.rms_norm(block, "ffn_norm", x))
    return block.record(x)


@f.forward("deci", after="ml-explore/mlx-lm")
def deci(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    x = model.embed(tokens)
    for block in model.blocks:
        x = _deci_block(block, x)
    return model.head(f.rms_norm(model, "output_norm", x))


@f.forward("openelm", after="ml-explore/mlx-lm")
def openelm(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(f.attention, rope=f.HALVES, qk_norm=f.rms_norm))
