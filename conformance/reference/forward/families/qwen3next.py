"""Qwen3-Next and Qwen 4: gated delta net and gated attention, with experts in every block."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys as k
from ....architectures.families.qwen3next import HASH_EOS, MIXER_RANK, POOLS
from ... import forward as f
from ..indexer import best_of, finished_pools, in_pools
from ..mrope import interleaved_mrope
from .qwen35 import feed_forward, gated_attention, hybrid_decoder, qwen35_draft


@f.forward("qwen3next", after=f.TRANSFORMERS)
def qwen3next(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return hybrid_decoder(model, tokens, partial(f.gated_delta_net, tiled=False))


f.draft("qwen3next")(qwen35_draft)


def _stream_norm(owner: f.Weights, stem: str, streams: f.Array) -> f.Array:
    """Residual streams are `[position, stream, element]`, and each has its own norm."""
    return f.rms_norm(owner, None, streams) * owner.weight(stem).reshape(streams.shape[1:])


def _read_streams(owner: f.Weights, name: str, streams: f.Array) -> tuple[f.Array, f.Array]:
    """Their gated mean, and how much of a layer's output each takes. The last mixer has no rows for the latter."""
    normed, count = _stream_norm(owner, f"{name}_norm", streams), streams.shape[1]
    stems = [stem for part in ("down_inject", "down", "inject") if owner.has(stem := f"{name}_{part}")]
    projected = np.concatenate([owner.linear(stem, normed.reshape(len(streams), -1)) for stem in stems], axis=-1)
    down, inject = np.split(projected / count, [owner[MIXER_RANK]], axis=-1)
    gate = f.sigmoid(owner.linear(f"{name}_up", f.silu(down))).reshape(streams.shape)
    return (gate * normed).mean(axis=1), 2 * f.sigmoid(inject)


def _picked_keys(block: f.BlockWeights, x: f.Array, size: int) -> f.Mask:
    """The best pools of `size` keys, and the query's own unfinished pool."""
    rope, finished = interleaved_mrope(block), finished_pools(len(x), size)
    q = f.per_head(block.linear("indexer.q_proj", x), block[k.INDEXER_HEAD_COUNT])
    pools = f.rms_norm(block, "indexer.k_norm", in_pools(block.linear("indexer.k_proj", x), size).mean(axis=1))
    pools = replace(rope, positions=rope.positions[::size][: len(pools)])(pools[:, None])[:, 0]
    scores = f.relu(rope(f.rms_norm(block, "indexer.q_norm", q)) @ pools.T).sum(axis=1)
    kept = best_of(finished, scores, block[k.INDEXER_TOP_K] // size) | ~finished
    kept = np.pad(np.repeat(kept, size, axis=1), ((0, 0), (0, len(x) % size)), constant_values=True)
    return kept & f.visible(block, causal=True)


def _mixer(block: f.BlockWeights, x: f.Array) -> f.Array:
    if block.own(k.RECURRENT_LAYERS):
        return f.gated_delta_net(block, x, gate=f.sigmoid)
    return gated_attention(block, x, _picked_keys(block, x, size) if (size := block.own(POOLS)) else None)


def _ngram_embeddings(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Each head hashes the last two or more tokens. Before the start, or before an end of text, all are that end."""
    eos, history = model[HASH_EOS], [tokens]
    for back in range(1, model[k.NGRAM_SIZE]):
        earlier = np.concatenate([np.full(back, eos), tokens])[: len(tokens)]
        history.append(np.where(history[-1] == eos, eos, earlier) if back > 1 else earlier)
    multipliers, sizes, offsets = (
        np.array(model[key], np.uint64) for key in (k.NGRAM_MULTIPLIERS, k.NGRAM_HEAD_SIZES, k.NGRAM_HEAD_OFFSETS)
    )
    hashes = np.bitwise_xor.accumulate(np.stack(history, axis=-1).astype(np.uint64) * multipliers, axis=-1)[:, 1:]
    rows = np.repeat(hashes, model[k.HEADS_PER_NGRAM], axis=-1) % sizes + offsets
    found = model.lookup("per_layer_token_embd", rows.astype(np.int64)).reshape(len(tokens), -1)
    return found * model.optional("per_layer_token_embd.scale", 1.0)


def _recall(block: f.BlockWeights, tokens: f.Tokens, streams: f.Array) -> f.Array:
    """The n-grams' value, as far as their key agrees with each stream, and a dilated convolution of that."""
    found = _ngram_embeddings(block.model, tokens)
    key = _stream_norm(block, "ple_norm_key", block.linear("ple_key", found).reshape(streams.shape))
    query = _stream_norm(block, "ple_norm_query", streams)
    score = (key * query).sum(axis=-1, keepdims=True) / math.sqrt(streams.shape[-1])
    gate = f.sigmoid(np.sign(score) * np.sqrt(np.maximum(np.abs(score), 1e-6)))
    value = gate * block.linear("ple_value", found)[:, None]
    normed = _stream_norm(block, "ple_norm_conv", value).reshape(len(tokens), -1)
    convolved = f.causal_convolution(normed, block.weight("ple_conv1d"), dilation=block[k.NGRAM_SIZE])
    return value + f.silu(convolved).reshape(streams.shape)


def _qwen4_block(block: f.BlockWeights, streams: f.Array) -> f.Array:
    for name, layer in (("hc_attn", _mixer), ("hc_ffn", feed_forward)):
        x, shares = _read_streams(block, name, streams)
        streams = streams + shares[..., None] * layer(block, x)[:, None]
    return block.record(streams)


@f.forward("qwen4exp", after=f.TRANSFORMERS)
def qwen4exp(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    streams = np.repeat(model.embed(tokens)[:, None], model[k.HYPER_CONNECTION_COUNT], axis=1)
    for block in model.blocks:
        if block.index in model[k.NGRAM_LAYERS]:
            streams = streams + _recall(block, tokens, streams)
        streams = _qwen4_block(block, streams)
    model.hand_over(streams.reshape(len(tokens), -1))
    return model.head(_read_streams(model, "output_hc", streams)[0])


@f.draft("qwen4exp")
def qwen4exp_draft(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    block = model.mtp_block
    streams = _stream_norm(block, "nextn.hnorm", f.per_head(states, model[k.HYPER_CONNECTION_COUNT]))
    embedded = np.broadcast_to(f.rms_norm(block, "nextn.enorm", model.embed(tokens))[:, None], streams.shape)
    streams = _qwen4_block(block, block.linear("nextn.eh_proj", np.concatenate([embedded, streams], axis=-1)))
    return model.head(_read_streams(block, "nextn.hc_head", streams)[0])
