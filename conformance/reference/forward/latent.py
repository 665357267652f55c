"""Multi-head latent attention: every head's keys and values are projected up from one short vector a position.

`latent_attention` is the usual whole; an unusual one is put together from the other functions.
"""

import numpy as np

from .arrays import Array, Mask
from .attention import attend, per_head, visible
from .definition import Departure
from .norms import Norm, rms_norm
from .rope import Pairing, Rope, rope_of
from .weights import BlockWeights, Weights

_FIXED_EPSILON = 1e-6

RMS_EPSILON_IN_LATENT_NORMS = Departure(
    "rms-epsilon-in-latent-norms",
    "the target normalizes the query and key latents with the RMS epsilon, not 1e-6",
    slight=True,
)


def fixed_epsilon_norm(owner: Weights, stem: str, x: Array) -> Array:
    """The `norm` of DeepSeek V2's latents, and of the models that kept its code, whatever their other epsilon is."""
    return rms_norm(owner, stem, x, None if owner.departs(RMS_EPSILON_IN_LATENT_NORMS) else _FIXED_EPSILON)


def latent_attention(
    block: BlockWeights,
    x: Array,
    *,
    rope: Pairing | Rope | None,
    scale: float | None = None,
    mask: Mask | None = None,
    gate: Array | float = 1.0,
    temperature: Array | float = 1.0,
    norm: Norm = rms_norm,
) -> Array:
    """RoPE turns the end of each head. `temperature` multiplies the queries, and `gate` what the heads put out."""
    q = latent_queries(block, x, block.sizes.heads, norm) * temperature
    k, v = expand(block, *compress(block, x, norm), q.shape)
    if rope:
        turn = rope_of(block, rope) if isinstance(rope, Pairing) else rope
        q, k = turn.tail(q), turn.tail(k)
    sinks = block.weight("attn_sinks") if block.has("attn_sinks") else None
    mask = visible(block) if mask is None else mask
    return block.linear("attn_output", gate * attend(q, k, v, mask, scale, sinks=sinks))


def query_latent(block: BlockWeights, x: Array, norm: Norm = rms_norm) -> Array:
    return norm(block, "attn_q_a_norm", block.linear("attn_q_a", x))


def latent_queries(block: BlockWeights, x: Array, heads: int, norm: Norm = rms_norm) -> Array:
    """Through a latent of their own, if the model has a query rank."""
    if block.has("attn_q_a"):
        return per_head(block.linear("attn_q_b", query_latent(block, x, norm)), heads)
    return per_head(block.linear("attn_q", x), heads)


def compress(block: BlockWeights, x: Array, norm: Norm = rms_norm) -> tuple[Array, Array]:
    """The normed latent, and the end of the key, which all heads share."""
    rank = block.sizes.measure("attn_kv_a_norm.weight", 0, 0)
    latent, shared = np.split(block.linear("attn_kv_a_mqa", x), [rank], axis=-1)
    return norm(block, "attn_kv_a_norm", latent), shared


def expand(block: BlockWeights, latent: Array, shared: Array, query_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Each head's keys and values, from one up-projection or from one for each."""
    _, heads, key_length = query_shape
    own: Array
    if block.has("attn_k_b"):
        # The keys' projection is stored transposed, for those who apply it to the queries instead.
        own, v = (latent @ block.weight("attn_k_b")).swapaxes(0, 1), per_head(block.linear("attn_v_b", latent), heads)
    else:
        own, v = np.split(per_head(block.linear("attn_kv_b", latent), heads), [key_length - shared.shape[1]], axis=-1)
    return np.concatenate([own, np.repeat(shared[:, None], heads, axis=1)], axis=-1), v
