"""Multi-head attention. `attention` is the usual whole; an unusual one is put together from the other functions."""

import math

import numpy as np

from ...architectures import keys
from . import operations
from .arrays import Array, Mask, Tokens
from .norms import Norm
from .rope import Pairing, Rope, rope_of
from .weights import BlockWeights, Weights


def attention(
    block: BlockWeights,
    x: Array,
    *,
    rope: Pairing | Rope | None,
    qk_norm: Norm | None = None,
    scale: float | None = None,
    mask: Mask | None = None,
    bias: Array | float = 0.0,
    softcap: float = 0.0,
    gate: Array | float = 1.0,
) -> Array:
    """`qk_norm` is over each head, before RoPE. `gate` multiplies what goes into the output projection."""
    q, k, v = project_qkv(block, x)
    if qk_norm:
        q, k = qk_norm(block, "attn_q_norm", q), qk_norm(block, "attn_k_norm", k)
    if rope:
        turn = rope_of(block, rope) if isinstance(rope, Pairing) else rope
        q, k = turn(q), turn(k)
    sinks = block.weight("attn_sinks") if block.has("attn_sinks") else None
    mask = visible(block) if mask is None else mask
    heads = block.record_part("attention", attend(q, k, v, mask, scale, bias=bias, softcap=softcap, sinks=sinks))
    return block.record_part("attention", block.linear("attn_output", gate * heads))


def per_head(x: Array, heads: int) -> Array:
    return x.reshape(len(x), heads, -1)


def project_qkv(block: BlockWeights, x: Array, *, query_width: int | None = None) -> tuple[Array, Array, Array]:
    """Heads of queries, keys and values, from fused or separate weights, and clamped if the file says so."""
    sizes, stems = block.sizes, ("attn_q", "attn_k", "attn_v")
    if block.has("attn_qkv"):
        queries = query_width or sizes.heads * sizes.key_length
        ends = np.cumsum([queries, sizes.kv_heads * sizes.key_length, sizes.kv_heads * sizes.value_length])
        # Qwen's weight has rows for a key and a value of every query head, however few heads of them the file states.
        parts = np.split(block.linear("attn_qkv", x), ends, axis=-1)[:3]
        parts = [part + block.optional(f"{stem}.bias", 0.0) for stem, part in zip(stems, parts, strict=True)]
    else:
        parts = [block.linear(stem, x) for stem in stems]
    if (limit := block.get(keys.CLAMP_KQV, 0.0)) > 0:
        parts = [np.clip(part, -limit, limit) for part in parts]
    return per_head(parts[0], sizes.heads), per_head(parts[1], sizes.kv_heads), per_head(parts[2], sizes.kv_heads)


def attend(
    q: Array,
    k: Array,
    v: Array,
    mask: Mask,
    scale: float | None = None,
    *,
    bias: Array | float = 0.0,
    softcap: float = 0.0,
    sinks: Array | None = None,
) -> Array:
    """The heads' outputs, side by side. Neighbouring query heads share a key and value head.

    Scores are `[head, query, key]`. They are scaled, by default with the root of the head's length, then capped, and
    then get the `bias`. A head's sink is one more score, whose share goes to no value.
    """
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], axis=1) for each in (k, v))
    scores = q.swapaxes(0, 1) @ k.transpose(1, 2, 0) * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    scores = np.where(mask, operations.softcap(scores, softcap) + bias, -np.inf)
    if sinks is not None:
        scores = np.concatenate([scores, np.broadcast_to(sinks[:, None, None], (*scores.shape[:2], 1))], axis=-1)
    shares = operations.softmax(scores)[..., : len(k)]
    return (shares @ v.swapaxes(0, 1)).swapaxes(0, 1).reshape(len(q), -1)


def _distances(positions: Tokens) -> Tokens:
    """How far each key lies before each query."""
    return positions[:, None] - positions


def visible(block: BlockWeights, *, causal: bool | None = None, window: int | None = None) -> Mask:
    """By default as the file says. A window of 0 is none, and any other counts the query's own position."""
    distances = _distances(block.positions)
    causal = block[keys.CAUSAL] if causal is None else causal
    if window is None:
        window = block[keys.SLIDING_WINDOW] if block.sliding else 0
    return ((distances >= 0) | (not causal)) & (distances < (window or math.inf))


def symmetric(owner: Weights, window: int) -> Mask:
    """Half of the window to either side."""
    return np.abs(_distances(owner.positions)) <= window // 2


def chunked(owner: Weights, length: int) -> Mask:
    """Nothing from before the query's own chunk."""
    return owner.positions >= (owner.positions // length * length)[:, None]


def alibi(owner: Weights, heads: int, max_bias: float) -> Array:
    """A penalty on distance, whose slope falls from head to head. Heads past a power of two take slopes in between."""
    whole = 1 << (heads.bit_length() - 1)
    steps = np.concatenate([np.arange(1, whole + 1), np.arange(heads - whole) + 0.5])
    slopes = 2.0 ** (-max_bias * steps / whole)
    result: Array = -slopes[:, None, None] * np.abs(_distances(owner.positions))
    return result


def temperature(owner: Weights, scale: float, length: int, offset: int = 0) -> Array:
    """What queries are multiplied by, so that attention stays sharp in a long context."""
    result: Array = 1.0 + scale * np.log1p((owner.positions + offset) // length)[:, None, None]
    return result
