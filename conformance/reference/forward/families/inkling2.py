"""Inkling 2: relative positions, short convolutions, and attention over depth in place of one residual stream."""

import math
from collections.abc import Sequence

import numpy as np

from ....architectures import keys
from ....architectures.families import inkling2 as declared
from ... import forward as f

GATE_EPSILON = f.Departure(
    "message-gate-epsilon",
    "the target norms a message gate's inputs with 1e-6, not with the file's epsilon",
    slight=True,
)

# That of the clips and of attention over depth, whatever the file's is.
_EPSILON = 1e-6
# What a block has an input for, in the order of the message queries.
_INPUTS = ("q", "k", "v", "ffn")

# The embedding and the sum of each span of blocks. The last is still being added to.
Streams = list[f.Array]


def _over_depth(owner: f.Weights, stem: str, streams: Streams) -> f.Array:
    """What each of the learned queries makes of a position's streams, as `[query, position, element]`."""
    states = f.rms_norm(owner, None, np.stack(streams, axis=1), _EPSILON)
    shares = f.softmax(np.atleast_2d(owner.weight(stem)) @ states.swapaxes(1, 2) / math.sqrt(states.shape[-1]))
    return (shares @ states).swapaxes(0, 1)


def _clipped(heads: f.Array, limit: float) -> f.Array:
    result: f.Array = heads * np.minimum(limit / (np.linalg.norm(heads, axis=-1, keepdims=True) + _EPSILON), 1.0)
    return result


def _convolved(block: f.BlockWeights, stem: str, x: f.Array, taps: f.Array | None = None) -> f.Array:
    """With a residual connection, and scaled by the number of terms. `taps` are more, as `[position, head, lag]`."""
    kernel = block.weight(stem)
    length, total = kernel.shape[-1], x + f.causal_convolution(x, kernel)
    if taps is None:
        return total / math.sqrt(length + 1)
    padded = f.per_head(np.pad(x, ((length, 0), (0, 0))), taps.shape[1])
    for lag in range(length):
        total += (padded[length - lag : len(padded) - lag] * taps[..., lag, None]).reshape(x.shape)
    return total / math.sqrt(2 * length + 1)


def _keys_or_values(block: f.BlockWeights, stem: str, x: f.Array) -> f.Array:
    heads = block.sizes.kv_heads
    taps = None if block.sliding else f.per_head(block.linear(f"{stem}_conv_proj", x), heads)
    return f.per_head(_convolved(block, f"{stem}_conv", block.linear(stem, x), taps), heads)


def _queries(block: f.BlockWeights, stem: str, x: f.Array, limit: float) -> f.Array:
    """In a full block, they grow with the logarithm of the position."""
    heads = _clipped(f.per_head(block.linear(stem, x), block.sizes.heads) * block.weight(f"{stem}_clip"), limit)
    if block.sliding:
        return heads
    growth: f.Array = np.log(np.maximum((block.positions + 1) / block[declared.LOG_FLOOR], 1.0))
    return heads * (1.0 + block[declared.LOG_ALPHA] * growth[:, None, None])


def _relative_bias(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Each position scores every distance in the table. A key at any other gets no bias."""
    queries = _queries(block, "attn_rel", x, block[declared.RELATIVE_CLIP]).swapaxes(0, 1)
    scores, distances = block.product("attn_rel_bias", queries), block.positions[:, None] - block.positions
    within = distances.clip(0, scores.shape[-1] - 1)
    return np.where(distances == within, np.take_along_axis(scores, within[None], axis=-1), 0.0)


def _attention(block: f.BlockWeights, for_q: f.Array, for_k: f.Array, for_v: f.Array) -> f.Array:
    q = _queries(block, "attn_q", for_q, block[declared.QK_CLIP])
    k = _clipped(_keys_or_values(block, "attn_k", for_k), block[declared.QK_CLIP])
    v = f.rms_norm(block, None, _keys_or_values(block, "attn_v", for_v))
    # Each query has a sink of its own. Softmax is the same with that taken off all scores, and a sink of zero.
    bias = _relative_bias(block, for_q) - block.linear("attn_sink_proj", for_q).T[..., None]
    heads = f.attend(q, k, v, f.visible(block), bias=bias, sinks=np.zeros(block.sizes.heads))
    gated = heads * f.sigmoid(block.linear("attn_gate", for_q))
    return _convolved(block, "attn_post_conv", block.linear("attn_output", gated))


def _experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    def unit(gate: f.Array, up: f.Array) -> f.Array:
        return f.softcap(gate, block[declared.GATE_CAP]) * f.sigmoid(gate) * f.softcap(up, block[declared.UP_CAP])

    return _convolved(block, "ffn_post_conv", f.experts(block, x, unit, gating=keys.SIGMOID, normalize=True))


def _with_message(block: f.BlockWeights, part: str, x: f.Array, message: f.Array) -> f.Array:
    epsilon = _EPSILON if block.departs(GATE_EPSILON) else None
    both = np.concatenate([f.rms_norm(block, None, each, epsilon) for each in (x, message)], axis=-1)
    hidden = block.linear(f"loop_{part}_ctrl_down", both)
    forget, gain = (np.tanh(block.linear(f"loop_{part}_ctrl_{gate}", hidden)) for gate in ("forget", "gain"))
    result: f.Array = (1.0 - forget) * x + gain * message
    return result


def _block(block: f.BlockWeights, streams: Streams, last_pass: Streams | None) -> Streams:
    messages = dict(zip(_INPUTS, _over_depth(block, "loop_msg_query", last_pass), strict=True)) if last_pass else {}

    def input_for(part: str, x: f.Array, norm: str) -> f.Array:
        return f.rms_norm(block, norm, _with_message(block, part, x, messages[part]) if messages else x)

    mixed = _over_depth(block, "attn_res_query", streams) if block.index else streams[0]
    # A sliding block has one query over depth and one norm, and a full block has three of each.
    parts = zip("qkv", np.broadcast_to(mixed, (3, *streams[0].shape)), strict=True)
    inputs = (input_for(part, x, "attn_norm" if block.sliding else f"attn_{part}_inp_norm") for part, x in parts)
    added = _attention(block, *inputs)
    opens_span = block.index % block[declared.RESIDUAL_SPAN] == 0
    *closed, x = [*streams, added] if opens_span else [*streams[:-1], streams[-1] + added]
    x = x + _experts(block, input_for("ffn", _over_depth(block, "ffn_res_query", [*closed, x])[0], "ffn_norm"))
    return [*closed, x]


def _through(
    blocks: Sequence[f.BlockWeights], streams: Streams, last_pass: Streams | None = None, offset: int = 0
) -> Streams:
    """llama.cpp numbers the blocks of a later pass as further ones, `offset` past the stored."""
    for block in blocks:
        streams = _block(block, streams, last_pass)
        block.record(streams[-1], block.index + offset)
    return streams


def _embedded(model: f.ModelWeights, tokens: f.Tokens) -> Streams:
    return [f.rms_norm(model, "token_embd_norm", model.embed(tokens))]


def _logits(model: f.ModelWeights, streams: Streams) -> f.Array:
    logits = model.head(f.rms_norm(model, "output_norm", _over_depth(model, "output_res_query", streams)[0]))
    return f.softcap(logits[:, : model.view.vocab], model[keys.FINAL_LOGIT_SOFTCAPPING])


@f.forward("inkling2", after=f.TRANSFORMERS)
def inkling2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _logits(model, _through(model.blocks, _embedded(model, tokens)))


@f.forward("inkling2_loop", after=f.TRANSFORMERS)
def inkling2_loop(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    """Each pass over the middle blocks starts afresh, with messages from the streams that the pass before it made."""
    blocks, start, end = model.blocks, model[declared.START], model[declared.END]
    before = _through(blocks[:start], _embedded(model, tokens))
    streams = _through(blocks[start:end], before)
    for repeat in range(model[declared.PASSES] - 1):
        offset = len(blocks) - start + repeat * (end - start)
        streams = _through(blocks[start:end], before, streams[len(before) :], offset)
    return _logits(model, _through(blocks[end:], streams))
