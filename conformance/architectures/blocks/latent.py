"""Latent attention, and the indexers and hyper-connections that come with it."""

from collections.abc import Iterator

from .. import keys
from ..slot import REQUIRED, Fusion, Slot
from ..view import Block, ModelView
from .layers import norms

_UP_PROJECTIONS = Fusion("attn_kv_b", ("attn_k_b", "attn_v_b"), by_head=True)


def has_latent_heads(model: ModelView) -> bool:
    """Whether the file states both MLA head sizes, which makes llama.cpp cache the latent."""
    return bool(model.get(keys.KEY_LENGTH_MLA, 0) and model.get(keys.VALUE_LENGTH_MLA, 0))


def require_latent_heads(model: ModelView) -> None:
    for key in (keys.KEY_LENGTH_MLA, keys.VALUE_LENGTH_MLA):
        model.require(model[key], key, "above 0")


def latent_attention(
    block: Block,
    *,
    heads: int | None = None,
    kv_rank: int | None = None,
    key_length: int | None = None,
    value_length: int | None = None,
    q_rank: int | None = None,
    split: bool | None = None,
) -> Iterator[Slot]:
    """MLA. A query rank of 0 means one query projection.

    `split` says whether keys and values each have an up-projection; by default they do if there are MLA head sizes.
    """
    model, embd = block.model, block.embd
    heads = block.heads if heads is None else heads
    kv_rank = model[keys.KV_LORA_RANK] if kv_rank is None else kv_rank
    q_rank = model.get(keys.Q_LORA_RANK, 0) if q_rank is None else q_rank
    absorbed = has_latent_heads(model)
    if key_length is None:
        key_length = model[keys.KEY_LENGTH_MLA] if absorbed else block.key_length
    if value_length is None:
        value_length = model[keys.VALUE_LENGTH_MLA] if absorbed else block.value_length
    unrotated = key_length - model.rope_length

    if q_rank:
        yield block.weight("attn_q_a", embd, q_rank)
        yield block.weight("attn_q_a_norm", q_rank)
        yield block.weight("attn_q_b", q_rank, heads * key_length)
    else:
        yield block.weight("attn_q", embd, heads * key_length)
    yield block.weight("attn_kv_a_mqa", embd, kv_rank + model.rope_length)
    yield block.weight("attn_kv_a_norm", kv_rank)
    if absorbed if split is None else split:
        yield block.weight("attn_k_b", unrotated, kv_rank, heads, fusion=_UP_PROJECTIONS)
        yield block.weight("attn_v_b", kv_rank, value_length, heads, fusion=_UP_PROJECTIONS)
    else:
        yield block.weight("attn_kv_b", kv_rank, heads * (unrotated + value_length), fusion=_UP_PROJECTIONS)
    yield block.weight("attn_output", heads * value_length, embd)


def indexer(block: Block, *, inputs: int | None = None) -> Iterator[Slot]:
    """The scorer that picks the tokens for sparse attention. Its query reads the query latent, or `inputs` values."""
    heads, length = block.model[keys.INDEXER_HEAD_COUNT], block.model[keys.INDEXER_KEY_LENGTH]
    yield from norms(block, "indexer.k_norm", size=length, bias=REQUIRED)
    yield block.weight("indexer.proj", block.embd, heads)
    yield block.weight("indexer.attn_k", block.embd, length)
    yield block.weight("indexer.attn_q_b", block.model[keys.Q_LORA_RANK] if inputs is None else inputs, heads * length)


def hyper_connection_head(model: ModelView) -> Iterator[Slot]:
    """Weights that merge the residual streams after the last block."""
    streams = model[keys.HYPER_CONNECTION_COUNT]
    yield model.weight("output_hc_fn", streams * model.embd, streams)
    yield model.weight("output_hc_base", streams)
    yield model.weight("output_hc_scale", 1)


def hyper_connections(block: Block, *, mixing: bool = True) -> Iterator[Slot]:
    """Weights that read and write the residual streams and, if `mixing`, mix them with one another."""
    streams = block.model[keys.HYPER_CONNECTION_COUNT]
    outputs = (2 + streams if mixing else 2) * streams
    if mixing:
        iterations = keys.HYPER_CONNECTION_SINKHORN_ITERATIONS
        block.assume(block.model[iterations], iterations, "above 0")
    for part in ("attn", "ffn"):
        yield block.weight(f"hc_{part}_fn", streams * block.embd, outputs)
        yield block.weight(f"hc_{part}_base", outputs)
        yield block.weight(f"hc_{part}_scale", 3 if mixing else 2)
