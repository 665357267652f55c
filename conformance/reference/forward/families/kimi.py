"""Kimi Linear and Kimi K3: delta attention blocks between latent attention blocks."""

from functools import partial

import numpy as np

from ....architectures import keys as k
from ....architectures.families.kimi import GATE_CAP, RESIDUAL_BLOCK_SIZE, UP_CAP
from ... import forward as f
from ..indexer import Selector, lightning_indexer, reusing
from ..latent import compress, expand, fixed_epsilon_norm, latent_queries

SHARED_KEY_FIRST = f.Departure(
    "shared-key-first", "the target puts the part of a key that all heads share first, and that of a query last"
)
DELTA_OUTPUT_UNSCALED = f.Departure(
    "delta-output-unscaled", "the target applies the scale of the output projection in latent attention blocks only"
)


def _mixer(block: f.BlockWeights, x: f.Array, select: Selector | None = None) -> f.Array:
    """Attention has no RoPE: the delta attention blocks tell positions apart."""
    if not block.own(k.HEAD_COUNT_KV):
        y = f.kimi_delta_attention(block, x)
        is_unscaled = block.has("attn_output.scale") and block.departs(DELTA_OUTPUT_UNSCALED)
        return y / block.tensor("attn_output.scale") if is_unscaled else y
    gate = f.sigmoid(block.linear("attn_gate", x)) if block.has("attn_gate") else 1.0
    if block.has("attn_kv_b") and block.departs(SHARED_KEY_FIRST):
        q = latent_queries(block, x, block.sizes.heads, fixed_epsilon_norm)
        key, v = expand(block, *compress(block, x, fixed_epsilon_norm), q.shape)
        key = np.roll(key, block.sizes.rope_length, axis=-1)
        return block.linear("attn_output", gate * f.attend(q, key, v, f.visible(block)))
    mask = select(block, x) if select else None
    return f.latent_attention(block, x, rope=None, gate=gate, mask=mask, norm=fixed_epsilon_norm)


def _dense_or_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x)
    return f.experts(block, x, normalize=True) + f.shared_experts(block, x)


@f.forward("kimi-linear", after=f.TRANSFORMERS)
def kimi_linear(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, _mixer, _dense_or_experts)


def _dense_or_latent_experts(block: f.BlockWeights, x: f.Array) -> f.Array:
    """Routed experts may work at a width of their own. The unit is SwiGLU with both inputs softly capped."""

    def situ(gate: f.Array, up: f.Array) -> f.Array:
        return f.softcap(gate, block[GATE_CAP]) * f.sigmoid(gate) * f.softcap(up, max(block[UP_CAP], 0.0))

    if not block.has("ffn_gate_inp"):
        return f.gated_ffn(block, x, situ)
    is_narrowed, routing = block.has("ffn_routed_down"), f.route(block, block.linear("ffn_gate_inp", x))
    y = f.run_experts(block, block.linear("ffn_routed_down", x) if is_narrowed else x, routing, situ)
    y = f.rms_norm(block, "ffn_routed_norm", y) if block.has("ffn_routed_norm") else y
    y = block.linear("ffn_routed_up", y) if is_narrowed else y
    return y + f.shared_experts(block, x, situ) if block.has("ffn_gate_shexp") else y


def _across_depth(owner: f.Weights, stem: str, finished: list[f.Array], x: f.Array) -> f.Array:
    """Attention, at each position, over the sums of the finished groups of blocks and that of the current one."""
    if not finished:
        return x
    sums = np.stack([*finished, x], axis=1)
    result: f.Array = (f.softmax(f.rms_norm(owner, None, sums) @ owner.weight(stem))[..., None] * sums).sum(axis=1)
    return result


def _k3_decoder(model: f.ModelWeights, tokens: f.Tokens, select: Selector | None) -> f.Array:
    x, finished, size = model.embed(tokens), list[f.Array](), model[RESIDUAL_BLOCK_SIZE]
    for block in model.blocks:
        y = _mixer(block, f.rms_norm(block, "attn_norm", _across_depth(block, "attn_res_score", finished, x)), select)
        if size and block.index % size == 0:
            finished.append(x)
            x = y
        else:
            x = x + y
        normed = f.rms_norm(block, "ffn_norm", _across_depth(block, "ffn_res_score", finished, x))
        x = block.record(x + _dense_or_latent_experts(block, normed))
    return model.head(f.rms_norm(model, "output_norm", _across_depth(model, "output_res_score", finished, x)))


@f.forward("kimi-k3", after="ml-explore/mlx-lm")
def kimi_k3(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return _k3_decoder(model, tokens, None)


@f.forward("kimi-k31")
def kimi_k31(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    indexer = partial(
        lightning_indexer, turn=lambda heads: heads, epsilon=model[k.NORM_EPSILON], norm=fixed_epsilon_norm
    )
    return _k3_decoder(model, tokens, reusing(indexer) if model[k.INDEXER_TOP_K] else None)
