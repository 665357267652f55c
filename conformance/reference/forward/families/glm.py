"""GLM 4.5 and GLM 5."""

from functools import partial

import numpy as np

from ....architectures import keys as k
from ....architectures.families.glm import KPOOL, SELECT_TAIL
from ... import forward as f
from .. import hyper_connections as hc
from .. import indexer
from ..latent import fixed_epsilon_norm, query_latent
from . import deepseek2

ABSENT_SHARED_EXPERTS_ADD_SILU = f.Departure(
    "absent-shared-experts-add-silu", "the target adds the SiLU of the input in place of shared experts that are absent"
)

glm4moe_block = partial(f.pre_norm_block, second_norm="post_attention_norm")


def glm4moe_attention(block: f.BlockWeights, x: f.Array) -> f.Array:
    return f.attention(block, x, rope=f.HALVES, qk_norm=f.rms_norm if block.has("attn_q_norm") else None)


def glm4moe_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    y, lacks_shared = f.dense_or_experts(block, x), block.has("ffn_gate_inp") and not block.has("ffn_up_shexp")
    return y + f.silu(x) if lacks_shared and block.departs(ABSENT_SHARED_EXPERTS_ADD_SILU) else y


@f.forward("glm4moe", after=f.TRANSFORMERS)
def glm4moe(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, glm4moe_attention, glm4moe_ffn, wiring=glm4moe_block)


@f.draft("glm4moe")
def glm4moe_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    block = model.mtp_block
    return f.mtp_head(block, glm4moe_block(block, f.mtp_input(block, tokens, states), glm4moe_attention, glm4moe_ffn))


def select_tokens(block: f.BlockWeights, x: f.Array) -> f.Mask:
    return indexer.lightning_indexer(block, x, deepseek2.rope_and_sharpness(block)[0], norm=fixed_epsilon_norm)


@f.forward("glm-dsa", after=f.TRANSFORMERS)
def glm_dsa(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    attention = partial(deepseek2.attention, select=indexer.reusing(select_tokens))
    return f.decoder(model, tokens, attention, f.dense_or_experts)


@f.draft("glm-dsa")
def glm_dsa_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    select = deepseek2.unless_dense(select_tokens) if model.mtp_block.has("indexer.proj") else None
    return f.mtp_decoder(model, tokens, states, partial(deepseek2.attention, select=select), f.dense_or_experts)


def select_pools(block: f.BlockWeights, x: f.Array) -> f.Mask:
    """The indexer scores pools of tokens. The tokens of the pool that is not yet full are seen in any case."""
    if not block[SELECT_TAIL]:
        raise f.NoReference("tokens before the first whole pool attend to nothing")
    size, places = block[KPOOL], np.arange(len(x))
    members = indexer.in_pools(indexer.index_keys(block, x, block[k.NORM_EPSILON]), size)
    gates = indexer.in_pools(block.linear("indexer_compressor_gate", x), size) + block.weight("indexer_compressor_ape")
    q = indexer.index_queries(block, query_latent(block, x))
    scores = indexer.index_scores(q, indexer.pooled(members, gates), block.linear("indexer.proj", x))
    picked = indexer.best_of(indexer.finished_pools(len(x), size), scores, block[k.INDEXER_TOP_K] // size)
    mask = np.pad(np.repeat(picked, size, axis=1), ((0, 0), (0, len(x) % size)))
    tail = (places >= ((places + 1) // size * size)[:, None]) & (places <= places[:, None])
    return mask | tail


def glm5_next_mixer(block: f.BlockWeights, x: f.Array, select: indexer.Selector = select_pools) -> f.Array:
    if block.own(k.HEAD_COUNT_KV):
        return f.latent_attention(block, x, rope=None, mask=select(block, x))
    return f.kimi_delta_attention(block, x)


def glm5_next_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    shared = f.clamped_swiglu(block.own(k.SWIGLU_CLAMP_SHEXP), before_activation=True)
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x, shared)
    routed = f.clamped_swiglu(block.own(k.SWIGLU_CLAMP_EXP), before_activation=True)
    return f.experts(block, x, routed) + f.shared_experts(block, x, shared)


@f.forward("glm5-next", after=f.TRANSFORMERS)
def glm5_next(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    streams, mixer = (
        hc.spread(model, model.embed(tokens)),
        partial(glm5_next_mixer, select=indexer.reusing(select_pools)),
    )
    for block in model.blocks:
        streams = hc.hyper_block(block, streams, mixer, glm5_next_ffn)
    return model.head(f.rms_norm(model, "output_norm", hc.merge(model, streams)))


@f.draft("glm5-next")
def glm5_next_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(model, tokens, states, glm5_next_mixer, glm5_next_ffn)
