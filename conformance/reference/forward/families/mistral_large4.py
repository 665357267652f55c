"""Mistral Large 4: sparse latent attention, in blocks that may skip RoPE or borrow an earlier block's cache."""

from functools import partial

import numpy as np

from ....architectures import keys as k
from ....architectures.families.mistral_large4 import KV_SOURCES
from ... import forward as f
from .. import indexer, latent


def scalable_softmax(block: f.BlockWeights, stem: str, q: f.Array) -> f.Array:
    """Each head's queries grow with the logarithm of the number of keys."""
    factors = np.log1p(block.positions)[:, None] * block.weight(stem) + block.tensor(f"{stem}.bias")
    result: f.Array = q * factors[..., None]
    return result


def select_tokens(block: f.BlockWeights, x: f.Array) -> f.Mask:
    rope, q = f.rope_of(block, f.NEIGHBOURS), indexer.index_queries(block, f.layer_norm(block, "indexer.q_norm", x))
    keys = rope(indexer.index_keys(block, x, block[k.NORM_EPSILON])[:, None])[:, 0]
    scores = indexer.index_scores(
        rope(scalable_softmax(block, "indexer.ssmax", q)), keys, block.linear("indexer.proj", x)
    )
    return indexer.best_of(f.visible(block), scores, block[k.INDEXER_TOP_K])


def attention(block: f.BlockWeights, x: f.Array, select: indexer.Selector) -> f.Array:
    source, cache = block.own(KV_SOURCES), block.run.shared_cache
    if source == block.index:
        cache[source] = latent.compress(block, x)
    is_needed_later = source in block[KV_SOURCES][block.index + 1 :]
    q = scalable_softmax(block, "attn_ssmax", latent.latent_queries(block, x, block.sizes.heads))
    keys, values = latent.expand(block, *(cache[source] if is_needed_later else cache.pop(source)), q.shape)
    rope = f.rope_of(block, f.NEIGHBOURS)
    return block.linear("attn_output", f.attend(rope.tail(q), rope.tail(keys), values, select(block, x)))


@f.forward("mistral-large4", after=f.TRANSFORMERS)
def mistral_large4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    logits = f.decoder(model, tokens, partial(attention, select=indexer.reusing(select_tokens)), f.dense_or_experts)
    return f.softcap(logits, model[k.FINAL_LOGIT_SOFTCAPPING])
