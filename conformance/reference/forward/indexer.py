"""Indexers: small scorers that pick, for each position, the few keys that sparse attention looks at."""

from collections.abc import Callable

import numpy as np

from ...architectures import keys
from .arrays import Array, Mask
from .attention import per_head, visible
from .experts import highest
from .latent import query_latent
from .norms import Norm, layer_norm, rms_norm
from .operations import Activation, relu, softmax
from .weights import BlockWeights, Weights

# From a block's normed activations to the keys that each position attends to.
Selector = Callable[[BlockWeights, Array], Mask]

# DeepSeek builds this into the norm of the indexer's keys.
KEY_EPSILON = 1e-6


def lightning_indexer(
    block: BlockWeights, x: Array, turn: Activation, epsilon: float = KEY_EPSILON, norm: Norm = rms_norm
) -> Mask:
    """That of DeepSeek V3.2. `turn` is its RoPE, and `norm` that of the query latent."""
    q, k = index_queries(block, query_latent(block, x, norm)), index_keys(block, x, epsilon)
    scores = index_scores(turn(q), turn(k[:, None])[:, 0], block.linear("indexer.proj", x))
    return best_of(visible(block), scores, block[keys.INDEXER_TOP_K])


def index_queries(block: Weights, source: Array) -> Array:
    return per_head(block.linear("indexer.attn_q_b", source), block[keys.INDEXER_HEAD_COUNT])


def index_keys(block: Weights, x: Array, epsilon: float = KEY_EPSILON) -> Array:
    """One for each position, which all heads share."""
    return layer_norm(block, "indexer.k_norm", block.linear("indexer.attn_k", x), epsilon)


def index_scores(q: Array, k: Array, head_weights: Array) -> Array:
    """`[query, key]`. The models' constant factors are left out, since only the order counts."""
    result: Array = (head_weights[:, None] @ relu(q @ k.T))[:, 0]
    return result


def best_of(allowed: Mask, scores: Array, count: int) -> Mask:
    """In each row, the `count` allowed places with the highest scores."""
    is_picked = np.zeros(scores.shape, bool)
    np.put_along_axis(is_picked, highest(np.where(allowed, scores, -np.inf), count), True, axis=-1)
    return is_picked & allowed


def reusing(select: Selector) -> Selector:
    """For one pass through the main blocks: a block without an indexer of its own takes the last selection."""
    last: Mask | None = None

    def select_or_reuse(block: BlockWeights, x: Array) -> Mask:
        nonlocal last
        if last is None or block.own(keys.INDEXER_TYPES):
            last = select(block, x)
        return last

    return select_or_reuse


def in_pools(x: Array, size: int) -> Array:
    """`[pool, member, element]`, of runs of `size` positions. An unfinished run is left out."""
    return x[: len(x) // size * size].reshape(-1, size, x.shape[-1])


def pooled(values: Array, gates: Array) -> Array:
    """One vector for each pool. Each element is its own average over the members, weighted by a softmax."""
    result: Array = (values.swapaxes(1, 2) * softmax(gates.swapaxes(1, 2))).sum(axis=-1)
    return result


def finished_pools(length: int, size: int) -> Mask:
    """`[position, pool]`: those whose last member is not after the position."""
    return np.arange(length // size) < (np.arange(1, length + 1) // size)[:, None]
