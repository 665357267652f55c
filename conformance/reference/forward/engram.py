"""DeepSeek's Engram: a memory that is looked up by hashes of the last few tokens."""

import math

import numpy as np

from ...architectures import keys
from .arrays import Array, Tokens
from .attention import per_head
from .norms import rms_norm
from .operations import sigmoid
from .weights import BlockWeights

_LEAST_MATCH = 1e-6


def engram(block: BlockWeights, streams: Array, ids: Tokens, padding: int) -> Array:
    """What each stream gains: the value that is recalled, as far as the stream matches its own recalled key."""
    rows = block.model.lookup("per_layer_token_embd", _rows(block, ids, padding)).reshape(len(ids), -1)
    key, value = np.split(per_head(block.linear("engram_kv", rows), streams.shape[1] + 1), [-1], axis=1)
    products = rms_norm(block, None, streams) * rms_norm(block, None, key) * block.weight("engram_gate")
    match = products.sum(axis=-1, keepdims=True) / math.sqrt(streams.shape[-1])
    result: Array = sigmoid(np.copysign(np.sqrt(np.maximum(np.abs(match), _LEAST_MATCH)), match)) * value
    return result


def _rows(block: BlockWeights, ids: Tokens, padding: int) -> Tokens:
    """For each position, a row for each head of each length of n-gram from 2 up. `padding` precedes the first id."""
    blocks, size = block[keys.NGRAM_LAYERS], block[keys.NGRAM_SIZE]
    multipliers, counts, offsets = (
        np.array(block[key], np.uint64).reshape(len(blocks), -1)[blocks.index(block.index)]
        for key in (keys.NGRAM_MULTIPLIERS, keys.NGRAM_HEAD_SIZES, keys.NGRAM_HEAD_OFFSETS)
    )
    earlier = np.arange(len(ids))[:, None] - np.arange(size)
    history = np.where(earlier >= 0, ids[np.maximum(earlier, 0)], padding).astype(np.uint64)
    hashes = np.bitwise_xor.accumulate(history * multipliers, axis=1)[:, 1:]
    rows: Tokens = (np.repeat(hashes, block[keys.HEADS_PER_NGRAM], axis=1) % counts + offsets).astype(np.int64)
    return rows
