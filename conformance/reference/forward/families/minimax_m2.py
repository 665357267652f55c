"""MiniMax M2 and M3."""

from functools import partial

import numpy as np

from ....architectures import keys as k
from ....architectures.families.minimax_m2 import INDEXER_BLOCK_SIZE, LOCAL_BLOCKS
from ... import forward as f
from ..indexer import best_of
from .gpt_oss import clamped_unit

DENSE_ATTENTION = f.Departure("dense-attention", "the target attends to all keys, not to those that the indexer picks")


def _norm_across_heads(owner: f.Weights, stem: str, x: f.Array) -> f.Array:
    return f.rms_norm(owner, stem, x.reshape(len(x), -1)).reshape(x.shape)


@f.forward("minimax-m2", after=f.TRANSFORMERS)
def minimax_m2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(f.attention, rope=f.HALVES, qk_norm=_norm_across_heads)
    return f.decoder(model, tokens, attention, partial(f.experts, normalize=True))


def _picked_keys(block: f.BlockWeights, x: f.Array) -> f.Mask:
    """`[head, query, key]`. Each KV head picks runs of keys by their best score, and always the nearest runs."""
    heads, size, rope = block[k.INDEXER_HEAD_COUNT], block[INDEXER_BLOCK_SIZE], f.rope_of(block, f.HALVES)
    q = rope(f.rms_norm(block, "indexer.q_norm", f.per_head(block.linear("indexer.q_proj", x), heads)))
    key = rope(f.rms_norm(block, "indexer.k_norm", f.per_head(block.linear("indexer.k_proj", x), 1)))
    visible, run_of = f.visible(block), block.positions // size
    scores = np.where(visible, q.swapaxes(0, 1) @ key[:, 0].T, -np.inf)
    best = np.maximum.reduceat(scores, np.arange(0, len(x), size), axis=-1)
    back = run_of[:, None] - np.arange(best.shape[-1])
    best = np.where((back >= 0) & (back < block[LOCAL_BLOCKS]), np.inf, best)
    picked = best_of(best > -np.inf, best, block[k.INDEXER_TOP_K])[..., run_of] & visible
    return np.repeat(picked, block.sizes.heads // heads, axis=0)


def _sparse_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    is_sparse = block.own(k.INDEXER_TYPES) and not block.departs(DENSE_ATTENTION)
    return f.attention(block, x, rope=f.HALVES, qk_norm=f.rms_norm, mask=_picked_keys(block, x) if is_sparse else None)


@f.forward("minimax-m3", after=f.TRANSFORMERS)
def minimax_m3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _sparse_attention, partial(f.dense_or_experts, unit=clamped_unit))
