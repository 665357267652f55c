"""The stack that most decoders are: a norm before each half of a block, and a residual connection around it."""

from collections.abc import Callable

from .arrays import Array, Tokens
from .feed_forward import gated_ffn
from .norms import Norm, rms_norm
from .weights import BlockWeights, ModelWeights

# Attention, a recurrent layer, an FFN or experts: from the normed activations to what is added to the residual.
Layer = Callable[[BlockWeights, Array], Array]


def pre_norm_block(
    block: BlockWeights, x: Array, mixer: Layer, feed_forward: Layer = gated_ffn, norm: Norm = rms_norm
) -> Array:
    x = x + mixer(block, norm(block, "attn_norm", x))
    return block.record(x + feed_forward(block, norm(block, "ffn_norm", x)))


def decoder(
    model: ModelWeights, tokens: Tokens, mixer: Layer, feed_forward: Layer = gated_ffn, norm: Norm = rms_norm
) -> Array:
    """From tokens to logits."""
    x = model.embed(tokens)
    for block in model.blocks:
        x = pre_norm_block(block, x, mixer, feed_forward, norm)
    return model.head(norm(model, "output_norm", x))
