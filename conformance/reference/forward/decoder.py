"""The stack that most decoders are, and the usual ways to place norms and residual connections in a block."""

from collections.abc import Callable

from .arrays import Array, Tokens
from .feed_forward import gated_ffn
from .norms import Norm, rms_norm
from .weights import BlockWeights, ModelWeights

# Attention, a recurrent layer, an FFN or experts: from the normed activations to what is added to the residual.
Layer = Callable[[BlockWeights, Array], Array]
# From a block's input to its output, given the mixer, the feed-forward network and the norm.
Wiring = Callable[[BlockWeights, Array, Layer, Layer, Norm], Array]


def pre_norm_block(
    block: BlockWeights,
    x: Array,
    mixer: Layer,
    feed_forward: Layer = gated_ffn,
    norm: Norm = rms_norm,
    *,
    second_norm: str = "ffn_norm",
) -> Array:
    """A norm before each half, and a residual connection around each. Some files name the `second_norm` otherwise."""
    x = x + mixer(block, norm(block, "attn_norm", x))
    return block.record(x + feed_forward(block, norm(block, second_norm, x)))


def post_norm_block(
    block: BlockWeights, x: Array, mixer: Layer, feed_forward: Layer = gated_ffn, norm: Norm = rms_norm
) -> Array:
    """As in OLMo 2: the output of each half is normed before it is added to the residual, and its input is not."""
    x = x + norm(block, "post_attention_norm", mixer(block, x))
    return block.record(x + norm(block, "post_ffw_norm", feed_forward(block, x)))


def sandwich(block: BlockWeights, x: Array, mixer: Layer, feed_forward: Layer, norm: Norm = rms_norm) -> Array:
    """`sandwich_block` without the record, for a block that goes on after its feed-forward network."""
    x = x + norm(block, "post_attention_norm", mixer(block, norm(block, "attn_norm", x)))
    return x + norm(block, "post_ffw_norm", feed_forward(block, norm(block, "ffn_norm", x)))


def sandwich_block(
    block: BlockWeights, x: Array, mixer: Layer, feed_forward: Layer = gated_ffn, norm: Norm = rms_norm
) -> Array:
    """As in Gemma 2: a norm before and after each half."""
    return block.record(sandwich(block, x, mixer, feed_forward, norm))


def parallel_block(
    block: BlockWeights, x: Array, mixer: Layer, feed_forward: Layer = gated_ffn, norm: Norm = rms_norm
) -> Array:
    """As in GPT-J: both halves read the output of one norm."""
    normed = norm(block, "attn_norm", x)
    return block.record(x + mixer(block, normed) + feed_forward(block, normed))


def decoder(
    model: ModelWeights,
    tokens: Tokens,
    mixer: Layer,
    feed_forward: Layer = gated_ffn,
    norm: Norm = rms_norm,
    *,
    wiring: Wiring = pre_norm_block,
) -> Array:
    """From tokens to logits."""
    x = model.embed(tokens)
    for block in model.blocks:
        x = wiring(block, x, mixer, feed_forward, norm)
    return model.head(norm(model, "output_norm", x))
