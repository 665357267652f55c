"""T5, and its encoder alone. Positions enter as a learned bias on the scores, by bucket of distance."""

import math

import numpy as np

from ....architectures.families.t5 import BUCKETS, DECODER_BLOCK_COUNT, DECODER_START, SCALED_AS
from ... import forward as f

TIED_HEAD_UNSCALED = f.Departure(
    "tied-head-unscaled", "the target does not divide the input of a tied head by the root of its length"
)

# From here on all distances share a bucket. The file has no key for it.
_MAX_DISTANCE = 128


def _buckets(distances: f.Tokens, count: int) -> f.Tokens:
    """The first half of the buckets hold one distance each, and the others grow geometrically."""
    exact = count // 2
    # In base 2, since the usual bounds of the buckets are powers of 2 and must not be rounded down.
    steps = np.log2(np.maximum(distances, exact) / exact) * (count - exact) / math.log2(_MAX_DISTANCE / exact)
    return np.where(distances < exact, distances, np.minimum(exact + steps.astype(int), count - 1))


def _position_bias(block: f.BlockWeights, first: f.BlockWeights, buckets: f.Tokens) -> f.Array:
    """UMT5 has a table in every block, and T5 only in the `first`."""
    return (block if block.has("attn_rel_b") else first).lookup("attn_rel_b", buckets).transpose(2, 0, 1)


def _linear(block: f.BlockWeights, stem: str, x: f.Array) -> f.Array:
    """The scale of a decoder's weight is stored under `blk`."""
    y = block.product(stem, x)
    if block.prefix.startswith("dec.") and stem in SCALED_AS:
        return y * block.model.optional(f"blk.{block.index}.{SCALED_AS[stem]}.scale", 1.0)
    return y


def _attention(
    block: f.BlockWeights, name: str, x: f.Array, source: f.Array | None, mask: f.Mask, bias: f.Array | float
) -> f.Array:
    """The keys and values are those of `source`, or else of `x`. The scores are not scaled."""
    x = f.rms_norm(block, f"{name}_norm", x)
    inputs = {"q": x, **dict.fromkeys("kv", x if source is None else source)}
    q, k, v = (f.per_head(_linear(block, f"{name}_{part}", y), block.sizes.heads) for part, y in inputs.items())
    return _linear(block, f"{name}_o", f.attend(q, k, v, mask, 1.0, bias=bias))


def _ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """T5 1.1 has a gate."""
    x = f.rms_norm(block, "ffn_norm", x)
    up = _linear(block, "ffn_up", x)
    hidden = f.geglu(_linear(block, "ffn_gate", x), up) if block.has("ffn_gate") else f.relu(up)
    return _linear(block, "ffn_down", hidden)


@f.forward("t5encoder", after=f.TRANSFORMERS, has_gelu=True)
def encoder(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Keys before the query have the first half of the buckets, and those after it the second."""
    blocks = [model.block(index, "enc.blk") for index in range(model.view.main_block_count)]
    ahead, half = model.positions - model.positions[:, None], model[BUCKETS] // 2
    buckets = _buckets(np.abs(ahead), half) + half * (ahead > 0)
    x = model.embed(tokens)
    for block in blocks:
        bias = _position_bias(block, blocks[0], buckets)
        x = x + _attention(block, "attn", x, None, f.visible(block, causal=False), bias)
        x = block.record(x + _ffn(block, x))
    return f.rms_norm(model, "enc.output_norm", x)


@f.forward("t5", after=f.TRANSFORMERS, has_gelu=True)
def t5(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """The encoder reads the tokens. The decoder reads them too, with its start token in place of the first."""
    encoded = encoder(model, tokens)
    blocks = [model.block(index, "dec.blk") for index in range(model[DECODER_BLOCK_COUNT])]
    buckets = _buckets(np.maximum(model.positions[:, None] - model.positions, 0), model[BUCKETS])
    start = model[DECODER_START] if model[DECODER_START] < 2**31 else 0
    x = model.embed(np.array([start, *tokens[1:]]))
    for block in blocks:
        x = x + _attention(block, "attn", x, None, f.visible(block), _position_bias(block, blocks[0], buckets))
        x = x + _attention(block, "cross_attn", x, encoded, f.visible(block, causal=False), 0.0)
        x = block.record(x + _ffn(block, x))
    x = f.rms_norm(model, "dec.output_norm", x)
    # Only the original T5 scales. A later one, which has a gate, may be saved with a tied head too.
    is_original = not model.has("output") and not model.has("enc.blk.0.ffn_gate")
    if is_original and not model.departs(TIED_HEAD_UNSCALED):
        x = x / math.sqrt(x.shape[-1])
    return model.head(x)
