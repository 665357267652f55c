"""DeepSeek V4 and V4.1: a sliding window beside compressed keys, on several residual streams.

The models round their caches to FP8 and FP4. That is a choice of cache type, which the reference leaves out.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....architectures import keys as k
from ....architectures.families import deepseek4 as own
from ... import forward as f
from .. import hyper_connections as hc
from .. import indexer
from ..engram import engram
from ..latent import query_latent

# V4's pools of this size overlap, and an indexer picks among them.
_SPARSE_RATIO = 4


def rope_of(block: f.BlockWeights) -> f.Rope:
    """Only blocks that compress stretch the context, and without YaRN's magnitude."""
    rope = f.Rope(f.NEIGHBOURS, block.positions, block[k.ROPE_DIMENSION_COUNT_SWA], block[k.ROPE_FREQ_BASE])
    if not block.own(own.RATIOS):
        return rope
    scaled = f.rope_of(block, f.NEIGHBOURS)
    return replace(rope, base=block[own.COMPRESSED_ROPE_BASE], factor=scaled.factor, yarn=scaled.yarn)


def turn_pools(block: f.BlockWeights, pools: f.Array) -> f.Array:
    """A pool has the position of its first member."""
    firsts = np.arange(len(pools)) * block.own(own.RATIOS)
    return replace(rope_of(block), positions=firsts).tail(pools[:, None])[:, 0]


def pool_scores(block: f.BlockWeights, x: f.Array, keys: f.Array) -> f.Array:
    q = rope_of(block).tail(indexer.index_queries(block, query_latent(block, x)))
    return indexer.index_scores(q, keys, block.linear("indexer.proj", x))


def attend(block: f.BlockWeights, x: f.Array, q: f.Array, pools: tuple[f.Array, f.Mask] | None) -> f.Array:
    """One vector is the key and the value of all heads, so the query's turn is taken off the output again."""
    # Without causality the sequence counts as one image, within which there is no window.
    rope, mask = rope_of(block), f.visible(block, window=block[k.SLIDING_WINDOW] if block[k.CAUSAL] else 0)
    kv = rope.tail(f.rms_norm(block, "attn_kv_a_norm", block.linear("attn_kv", x))[:, None])
    if pools:
        kv, mask = np.concatenate([kv, pools[0][:, None]]), np.concatenate([mask, pools[1]], axis=1)
    y = f.attend(rope.tail(q), kv, kv, mask, sinks=block.weight("attn_sinks")).reshape(q.shape)
    groups = replace(rope, positions=-block.positions).tail(y).reshape(len(x), block[own.OUTPUT_GROUPS], 1, -1)
    weights = block.weight("attn_output_a").reshape(groups.shape[1], -1, groups.shape[-1])
    return block.linear("attn_output_b", (groups @ weights.swapaxes(1, 2)).reshape(len(x), -1))


def queries(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.per_head(block.linear("attn_q_b", query_latent(block, x)), block.sizes.heads)


def experts(block: f.BlockWeights, x: f.Array, routing: f.Routing) -> f.Array:
    routed, shared = (
        f.clamped_swiglu(block.own(key), before_activation=True) for key in (k.SWIGLU_CLAMP_EXP, k.SWIGLU_CLAMP_SHEXP)
    )
    return f.run_experts(block, x, routing, routed) + f.shared_experts(block, x, shared)


def v4_compress(block: f.BlockWeights, stem: str, x: f.Array) -> f.Array:
    ratio = block.own(own.RATIOS)
    values = indexer.in_pools(block.linear(f"{stem}_kv", x), ratio)
    gates: f.Array = indexer.in_pools(block.linear(f"{stem}_gate", x), ratio) + block.weight(f"{stem}_ape")
    if ratio == _SPARSE_RATIO:
        values, gates = _overlapping(values, 0.0), _overlapping(gates, -np.inf)
    return turn_pools(block, f.rms_norm(block, f"{stem}_norm", indexer.pooled(values, gates)))


def _overlapping(pools: f.Array, nothing: float) -> f.Array:
    """The first half of each member goes to the next pool, and the second to its own."""
    for_next, for_own = np.split(pools, 2, axis=-1)
    return np.concatenate([np.concatenate([np.full_like(for_next[:1], nothing), for_next[:-1]]), for_own], axis=1)


def v4_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    q = f.rms_norm(block, None, queries(block, x))
    if not (ratio := block.own(own.RATIOS)):
        return attend(block, x, q, None)
    mask = indexer.finished_pools(len(x), ratio)
    if ratio == _SPARSE_RATIO:
        scores = pool_scores(block, x, v4_compress(block, "indexer_compressor", x))
        mask = indexer.best_of(mask, scores, block[k.INDEXER_TOP_K])
    return attend(block, x, q, (v4_compress(block, "attn_compressor", x), mask))


def v4_experts(block: f.BlockWeights, x: f.Array, tokens: f.Tokens) -> f.Array:
    """The first blocks look up a token's experts by its id, and the router only weighs them."""
    logits = block.linear("ffn_gate_inp", x)
    if not block.has("ffn_gate_tid2eid"):
        return experts(block, x, f.route(block, logits))
    chosen = block.lookup("ffn_gate_tid2eid", tokens).astype(np.int64)
    weights = np.sqrt(f.softplus(np.take_along_axis(logits, chosen, axis=-1)))
    if block[k.EXPERT_WEIGHTS_NORM]:
        weights = weights / weights.sum(axis=-1, keepdims=True)
    return experts(block, x, f.Routing(chosen, weights * (block[k.EXPERT_WEIGHTS_SCALE] or 1.0)))


@f.forward("deepseek4", after=f.TRANSFORMERS)
def deepseek4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    streams = hc.spread(model, model.embed(tokens))
    for block in model.blocks:
        streams = hc.hyper_block(block, streams, v4_attention, partial(v4_experts, tokens=tokens))
    model.hand_over(streams.reshape(len(tokens), -1))
    return model.head(f.rms_norm(model, "output_norm", hc.merge(model, streams)))


@f.draft("deepseek4")
def deepseek4_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    """The state is all of the streams, and the token is joined to each."""
    block, count = model.mtp_block, model[k.HYPER_CONNECTION_COUNT]
    joined = f.mtp_input(block, np.repeat(tokens, count), states.reshape(len(tokens) * count, -1))
    streams = joined.reshape(len(tokens), count, -1)
    streams = hc.hyper_block(block, streams, v4_attention, partial(v4_experts, tokens=tokens))
    return f.mtp_head(block, hc.merge(model, streams))


@dataclass
class Sources:
    """What the last V4.1 block to make each has left for those after it."""

    pools: f.Array
    index_keys: f.Array
    picked: f.Mask
    candidates: f.Mask | None = None


def v41_compress(block: f.BlockWeights, x: f.Array) -> f.Array:
    values, ratio = block.linear("attn_compressor_kv", x), block.own(own.RATIOS)
    if ratio > 1:
        gates = block.linear("attn_compressor_gate", x)
        values = indexer.pooled(indexer.in_pools(values, ratio), indexer.in_pools(gates, ratio))
    return f.rms_norm(block, "attn_compressor_norm", values)


def candidates(block: f.BlockWeights, finished: f.Mask, scores: f.Array) -> f.Mask:
    """The runs of pools with the best score among them. The newest run, which may not be full, is always one."""
    size, (length, count) = block[own.CANDIDATE_SIZE], scores.shape
    padded = np.pad(np.where(finished, scores, -np.inf), ((0, 0), (0, -count % size)), constant_values=-np.inf)
    best = padded.reshape(length, padded.shape[1] // size, size).max(axis=-1)
    best[np.arange(best.shape[1]) == (finished.sum(axis=1, keepdims=True) - 1) // size] = np.inf
    return np.repeat(indexer.best_of(best > -np.inf, best, block[own.CANDIDATE_COUNT]), size, axis=1)[:, :count]


def v41_attention(block: f.BlockWeights, x: f.Array, sources: Sources) -> f.Array:
    if block.index in block[own.KV_SOURCES]:
        pools = v41_compress(block, x)
        index_keys = f.rms_norm(block, "indexer.k_norm", block.linear("indexer.attn_k", pools))
        sources.pools, sources.index_keys = turn_pools(block, pools), turn_pools(block, index_keys)
    ratio = block.own(own.RATIOS)
    if block.index in block[own.INDEX_SOURCES]:
        finished, scores = indexer.finished_pools(len(x), ratio), pool_scores(block, x, sources.index_keys)
        if block.index == block[own.CANDIDATE_SOURCE]:
            sources.candidates = candidates(block, finished, scores)
        elif sources.candidates is not None:
            scores = np.where(sources.candidates, scores, -np.inf)
        sources.picked = indexer.best_of(finished, scores, block[k.INDEXER_TOP_K])
    return attend(block, x, queries(block, x), (sources.pools, sources.picked) if ratio else None)


def v41_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    normalize = block[k.EXPERT_WEIGHTS_NORM] and block.own(k.EXPERT_USED_COUNT) > 1
    return experts(block, x, f.route(block, block.linear("ffn_gate_inp", x), normalize=normalize))


@f.forward("deepseek41", after="huggingface/transformers")
def deepseek41(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Each layer reads the streams with the weights of the layer before it, and the first reads one stream."""
    streams = hc.spread(model, model.embed(tokens))
    reads: f.Array = np.eye(streams.shape[1])[np.zeros_like(tokens)]
    attention = partial(v41_attention, sources=Sources(np.empty(0), np.empty(0), np.empty(0, bool)))
    for block in model.blocks:
        if block.index in model[k.NGRAM_LAYERS]:
            merged_ids = np.array(model[own.TOKEN_MAP])
            streams = streams + engram(block, streams, merged_ids[tokens], merged_ids[model[own.PAD_TOKEN]])
        for part, layer in (("attn", attention), ("ffn", v41_experts)):
            connection = hc.constrained(block, f"hc_{part}", streams)
            y = layer(block, f.rms_norm(block, f"{part}_norm", hc.gather(streams, reads)))
            streams, reads = connection.update(streams, y), connection.reads
        block.record(streams)
    return model.head(f.rms_norm(model, "output_norm", hc.gather(streams, reads)))
