"""DeepSeek V2, V3 and V3.2, and the models that share their latent attention."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....architectures import keys as k
from ... import forward as f
from .. import hyper_connections as hc
from ..indexer import Selector, lightning_indexer
from ..latent import fixed_epsilon_norm

YARN_MAGNITUDE_TWICE = f.Departure(
    "yarn-magnitude-twice", "the target multiplies the attention scores by a magnitude that is RoPE's alone"
)
GROUPS_BY_TWO_BEST = f.Departure(
    "groups-by-two-best", "the target ranks groups of experts by their two best, where DeepSeek V2 goes by the best"
)
DENSE_MTP = f.Departure("dense-mtp", "the target's MTP block attends to every token, without asking its indexer")

# The file holds a tenth of the models' `mscale_all_dim`.
_STORED_SHARE = 0.1


def rope_and_sharpness(block: f.BlockWeights) -> tuple[f.Rope, float]:
    """DeepSeek's YaRN moves magnitude from RoPE to all of each query and key. The scores gain the sharpness."""
    rope, weight = f.rope_of(block, f.NEIGHBOURS), block[k.YARN_LOG_MULTIPLIER] / _STORED_SHARE
    moved, magnitude = f.yarn_magnitude(rope.factor, weight), block[k.ROPE_SCALING_ATTN_FACTOR]
    # No key holds `mscale`. It is taken to be 1, but for DeepSeek V2, where it equals `mscale_all_dim`.
    if rope.yarn and not (weight and block.view.architecture.name == "deepseek2"):
        magnitude *= f.yarn_magnitude(rope.factor) / moved
    return replace(rope, magnitude=magnitude), moved**2


def attention(
    block: f.BlockWeights, x: f.Array, select: Selector | None = None, norm: f.Norm = fixed_epsilon_norm
) -> f.Array:
    rope, sharpness = rope_and_sharpness(block)
    # This key is llama.cpp's own, and there it multiplies all of each query and key as well.
    again = block[k.ROPE_SCALING_ATTN_FACTOR]
    if rope.factor > 1 and block.departs(YARN_MAGNITUDE_TWICE):
        again = rope.magnitude * (1.0 if rope.yarn else f.yarn_magnitude(rope.factor))
    growth = block.get(k.TEMPERATURE_SCALE, 0.0)
    temperature = sharpness * again**2 * (f.temperature(block, growth, block[k.TEMPERATURE_LENGTH]) if growth else 1.0)
    mask = select(block, x) if select else None
    return f.latent_attention(block, x, rope=rope, temperature=temperature, mask=mask, norm=norm)


def unless_dense(select: Selector) -> Selector:
    """For an MTP block."""
    return lambda block, x: f.visible(block) if block.departs(DENSE_MTP) else select(block, x)


def v2_or_v3_ffn(block: f.BlockWeights, x: f.Array) -> f.Array:
    """V2 is known by its softmax."""
    is_v2 = block.has("ffn_gate_inp") and block[k.EXPERT_GATING_FUNC] == k.SOFTMAX
    if not is_v2 or block[k.EXPERT_GROUP_COUNT] <= 1 or block.departs(GROUPS_BY_TWO_BEST):
        return f.dense_or_experts(block, x)
    routing = f.route(block, block.linear("ffn_gate_inp", x), ranked_by=1)
    return f.run_experts(block, x, routing) + f.shared_experts(block, x)


@f.forward("deepseek2", after=f.TRANSFORMERS)
def deepseek2(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, attention, v2_or_v3_ffn)


@f.forward("mistral4", after=f.TRANSFORMERS)
def mistral4(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, attention, f.dense_or_experts)


@f.draft("deepseek2")
def deepseek2_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(model, tokens, states, attention, f.dense_or_experts)


def select_tokens(block: f.BlockWeights, x: f.Array) -> f.Mask:
    return lightning_indexer(block, x, replace(rope_and_sharpness(block)[0], pairing=f.HALVES), norm=fixed_epsilon_norm)


@f.forward("deepseek32", after=f.TRANSFORMERS)
def deepseek32(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    return f.decoder(model, tokens, partial(attention, select=select_tokens), f.dense_or_experts)


@f.draft("deepseek32")
def deepseek32_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(
        model, tokens, states, partial(attention, select=unless_dense(select_tokens)), f.dense_or_experts
    )


_XING_MIXING_LIMIT = 30.0

xing_attention = partial(attention, norm=f.rms_norm)


def xing_connection(owner: f.Weights, stem: str, streams: f.Array) -> hc.Connection:
    """DeepSeek's, but with the mixing clamped and transposed, and with the epsilon only in its divisors."""
    reads, writes, mixing = hc.connection_logits(owner, stem, streams)
    mixing = f.per_head(np.clip(mixing, -_XING_MIXING_LIMIT, _XING_MIXING_LIMIT), streams.shape[1])
    mixing = hc.sinkhorn(owner, np.exp(mixing - mixing.max(axis=-1, keepdims=True)))
    return hc.Connection(f.sigmoid(reads), 2 * f.sigmoid(writes), mixing)


@f.forward("xing4_0", after="sgl-project/sglang")
def xing4_0(model: f.ModelWeights, tokens: f.Tokens) -> f.Array:
    streams = hc.spread(model, model.embed(tokens))
    for block in model.blocks:
        streams = hc.hyper_block(block, streams, xing_attention, f.dense_or_experts, xing_connection)
    return model.head(f.rms_norm(model, "output_norm", hc.merge(model, streams)))


@f.draft("xing4_0")
def xing4_0_mtp(model: f.ModelWeights, tokens: f.Tokens, states: f.Array) -> f.Array:
    return f.mtp_decoder(model, tokens, states, xing_attention, f.dense_or_experts)
