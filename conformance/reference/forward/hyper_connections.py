"""Hyper-connections: several residual streams, `[position, stream, element]`, which each layer reads and writes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...architectures import keys
from .arrays import Array
from .decoder import Layer
from .norms import rms_norm
from .operations import sigmoid, softmax
from .weights import BlockWeights, ModelWeights, Weights


class Connection(NamedTuple):
    """For each position, how much of each stream a layer reads, and how much of its output each stream gets."""

    reads: Array
    writes: Array
    # `[position, to, from]`: what each stream takes over from each. None if each keeps its own.
    mixing: Array | None = None

    def update(self, streams: Array, y: Array) -> Array:
        return (streams if self.mixing is None else self.mixing @ streams) + self.writes[..., None] * y[:, None]


# From the streams to the connection of the layer whose weights have this stem.
Connector = Callable[[Weights, str, Array], Connection]


def spread(owner: Weights, x: Array) -> Array:
    """Every stream starts as `x`."""
    return np.repeat(x[:, None], owner[keys.HYPER_CONNECTION_COUNT], axis=1)


def gather(streams: Array, reads: Array) -> Array:
    result: Array = (reads[:, None] @ streams)[:, 0]
    return result


def connection_logits(owner: Weights, stem: str, streams: Array) -> list[Array]:
    """For reading and, as far as the weights go, for writing and for mixing. Each part has a scale of its own."""
    count, scales = streams.shape[1], owner.weight(f"{stem}_scale")
    projected = owner.linear(f"{stem}_fn", rms_norm(owner, None, streams.reshape(len(streams), -1)))
    logits = projected * np.repeat(scales, [count, count, count * count][: len(scales)]) + owner.weight(f"{stem}_base")
    return np.split(logits, [count, 2 * count][: len(scales) - 1], axis=-1)


def sinkhorn(owner: Weights, matrices: Array, *, rows_are_done: bool = False) -> Array:
    """Towards rows and columns that each sum to 1, by dividing the one and the other by their sums in turn."""
    axes = [-1, -2] * max(owner[keys.HYPER_CONNECTION_SINKHORN_ITERATIONS], 1)
    for axis in axes[rows_are_done:]:
        matrices = matrices / (matrices.sum(axis=axis, keepdims=True) + owner[keys.HYPER_CONNECTION_EPSILON])
    return matrices


def constrained(owner: Weights, stem: str, streams: Array) -> Connection:
    """DeepSeek's manifold-constrained connection (mHC), whose mixing is doubly stochastic."""
    reads, writes, mixing = connection_logits(owner, stem, streams)
    count, epsilon = streams.shape[1], owner[keys.HYPER_CONNECTION_EPSILON]
    mixing = sinkhorn(owner, softmax(mixing.reshape(-1, count, count)) + epsilon, rows_are_done=True)
    return Connection(sigmoid(reads) + epsilon, 2 * sigmoid(writes), mixing.swapaxes(1, 2))


def hyper_block(
    block: BlockWeights, streams: Array, mixer: Layer, feed_forward: Layer, connect: Connector = constrained
) -> Array:
    for part, layer in (("attn", mixer), ("ffn", feed_forward)):
        connection = connect(block, f"hc_{part}", streams)
        y = layer(block, rms_norm(block, f"{part}_norm", gather(streams, connection.reads)))
        streams = connection.update(streams, y)
    return block.record(streams)


def merge(model: ModelWeights, streams: Array) -> Array:
    """After the last block: by learned weights if the model has them, and else the mean."""
    if not model.has("output_hc_fn"):
        mean: Array = streams.mean(axis=1)
        return mean
    (reads,) = connection_logits(model, "output_hc", streams)
    return gather(streams, sigmoid(reads) + model[keys.HYPER_CONNECTION_EPSILON])
